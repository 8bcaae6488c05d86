"""The evaluation deadline, on a clock that the tests move."""

import math
import time
from types import SimpleNamespace

import pytest

from genrm_gateway.cohorts.deadline import EvaluationDeadline
from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.cohort_calls import CohortCalls


class Scene:
    def __init__(self, **options):
        self.now = 1000.0
        self.judge, self.calls = SimpleNamespace(last_answer_at=-math.inf), CohortCalls(0, leased=True)
        self.deadline = EvaluationDeadline(self.judge, self.calls, 100, **options)

    def after(self, seconds, *, judge_answers=True):
        self.now += seconds
        if judge_answers:
            self.judge.last_answer_at = self.now
        return self.deadline.check()


@pytest.fixture
def scene_with(monkeypatch):
    def scene_with(**options):
        scene = Scene(**options)
        monkeypatch.setattr(time, "monotonic", lambda: scene.now)
        return scene

    return scene_with


@pytest.fixture
def scene(scene_with):
    scene = scene_with()
    scene.deadline.cohort_is_complete()
    return scene


def test_it_runs_from_the_first_call_however_well_the_judge_serves_others(scene):
    assert scene.after(500) == 100
    scene.calls.call_sent()
    assert scene.after(99) == 1
    with pytest.raises(JudgeFailed, match="of its first call"):
        scene.after(1)


def test_it_stands_still_while_any_call_waits_for_room(scene):
    scene.calls.call_sent()
    scene.after(30)
    scene.calls.begin_waiting()
    assert [scene.after(90) for _ in range(9)] == [70] * 9
    scene.calls.end_waiting()
    assert scene.after(69) == 1


@pytest.mark.parametrize("has_begun", [False, True])
def test_waiting_behind_a_silent_judge_ends(scene, has_begun):
    if has_begun:
        scene.calls.call_sent()
    scene.calls.begin_waiting()
    scene.after(50)
    assert scene.after(99, judge_answers=False) == 1
    with pytest.raises(JudgeFailed, match="cohort_evaluation_timeout_s"):
        scene.after(1, judge_answers=False)


def test_calls_that_were_turned_away_use_none_of_it(scene):
    scene.calls.call_sent()
    scene.calls.call_turned_away()
    assert (scene.after(80), scene.deadline.time_left()) == (100, None)
    scene.calls.call_sent()
    assert scene.after(10) == 90


def test_calls_made_while_rows_were_missing_count_from_the_last_row(scene_with):
    scene = scene_with()
    scene.calls.call_sent()
    assert scene.after(500, judge_answers=False) is None
    scene.deadline.cohort_is_complete()
    assert scene.after(10, judge_answers=False) == 90


def test_an_heir_has_what_its_predecessor_left(scene_with):
    scene = scene_with(unused_s=40, begun=True)
    assert scene.deadline.time_left() == (40, 40), "a renewal before the texts are read must not clear it"
    scene.deadline.cohort_is_complete()
    assert scene.after(10) == 30
