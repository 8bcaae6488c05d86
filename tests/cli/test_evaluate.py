"""`genrm-gateway evaluate`, as a process, against a real gateway."""

import gzip
import json

import pytest

from genrm_gateway.cli.evaluate.figures import wilson_interval
from genrm_gateway.cli.evaluate.pairs import rows_of
from genrm_gateway.errors import InvalidRow
from tests.cli.files import PROFILES, lines
from tests.rig.http import cohort_path
from tests.rig.judge import verdict_text
from tests.rig.processes import run_cli

FIRST, SECOND = verdict_text(4, 2, 2), verdict_text(2, 4, 5)
SHARES = ("accuracy", "order_consistency", "first_position_wins", "longer_answer_wins")


def pair(chosen, rejected, **fields):
    return {"prompt": "q", "chosen": chosen, "rejected": rejected} | fields


def under(*profiles):
    return [word for name in profiles for word in ("--profile", name)]


@pytest.fixture
def api(api_with):
    return api_with(profiles=PROFILES)


@pytest.fixture
def evaluate(api, tmp_path):
    def evaluate(rows, *flags):
        (file := tmp_path / "pairs").write_bytes(gzip.compress(lines(rows).encode()))
        return run_cli("evaluate", file, "--url", api.url, *flags)

    return evaluate


def report(done, code=0):
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


async def test_it_reports_the_figures_and_writes_what_was_wrong_and_a_rerun_is_free(evaluate, judge, api, tmp_path):
    good = {"correct|wrong": FIRST, "wrong|correct": SECOND, "plain|flattering": SECOND, "flattering|plain": FIRST}
    await judge.set(when=good | {"x": FIRST, "huge": 400})
    rows = [pair("correct", "wrong", subset="maths"), pair("plain", "flattering", subset="[red]\x1b"), pair("x", "y")]
    done = evaluate([*rows, pair("huge", "y", subset="maths")], "--json", "-o", out := tmp_path / "wrong.jsonl")
    found = report(done, code=1)
    assert [found[name] for name in ("pairs", "unscored", *SHARES)] == [4, 1, 0.5, 2 / 3, 4 / 6, 1]
    assert found["accuracy_ci95"] == wilson_interval(0.5, 3)
    assert {name: (part["pairs"], part["accuracy"]) for name, part in found["by_subset"].items()} == {
        "maths": (2, 1),
        "[red]\x1b": (1, 0),
    }
    assert "Unscored: line 4" in done.stderr
    wrong, tied = map(json.loads, out.read_text().splitlines())
    assert [wrong["chosen"], wrong["chosen_reward"], wrong["rejected_reward"], tied["chosen"]] == ["plain", 2, 4, "x"]
    assert (await api.get(cohort_path(wrong["sent_group_ids"][0]))).body["rewards"] == [2, 4]

    await judge.set()
    table = [line.split() for line in evaluate(rows).stdout.splitlines()]
    assert ["(all)", "3", "0", "0.500", "0.125-0.875", "0.667", "0.667", "1.000"] in table
    assert ["[red]\\x1b", "1", "0", "0.000"] in [line[:4] for line in table]
    assert await judge.calls() == 0


async def test_a_judge_that_goes_by_position_gets_half_under_every_plan(evaluate, judge):
    await judge.set(always=FIRST)
    plans = ["default", "bonus", "all_pairs", "one_sided", "three_passes", "balanced", "listwise"]
    found = report(evaluate([pair("a", "b"), pair("same", "same")], "--json", *under(*plans)))["profiles"]
    assert {name: [part[share] for share in SHARES] for name, part in found.items()} == {
        name: [0.5, 0, 1, None] for name in plans
    }


async def test_profiles_stand_side_by_side_and_accuracy_goes_by_reward(evaluate, judge):
    await judge.set(when={"thorough|curt": FIRST, "curt|thorough": SECOND})
    table = evaluate([pair("thorough", "curt")], *under("default", "brief", "all_pairs")).stdout.splitlines()
    assert [(line.split()[1], line.split()[4]) for line in table[-3:]] == [
        ("default", "1.000"),
        ("brief", "0.000"),
        ("all_pairs", "1.000"),
    ]
    assert await judge.calls() == 6


async def test_a_pointwise_judge_has_no_order_figures(evaluate, judge):
    await judge.set(always='{"score_1": 4}')
    found = report(evaluate([pair("a", "b")], "--json", *under("pointwise")))
    assert ([found[share] for share in SHARES], await judge.calls()) == ([0.5, None, None, None], 2)


async def test_a_pair_with_no_verdict_in_one_order_is_unscored(evaluate, judge):
    await judge.set(when={"a|b": FIRST, "b|a": "I cannot say."})
    found = report(evaluate([pair("a", "b")], "--json", *under("default", "filled_in", "all_pairs")), code=1)
    assert [(part["unscored"], part["accuracy"], part["accuracy_ci95"]) for part in found["profiles"].values()] == [
        (1, None, None)
    ] * 3


@pytest.mark.parametrize(
    ("row", "flags", "words"),
    [
        (pair("a", "b", judge_profile="baseline"), [], "fixed_baseline in the profile baseline"),
        (pair("a", "b"), under("maths"), "no profile 'maths'"),
        (pair("a", None), [], "line 2: The row needs rejected"),
    ],
)
async def test_what_cannot_be_measured_is_refused_before_any_judge_call(evaluate, judge, row, flags, words):
    done = evaluate([pair("a", "b"), row], *flags)
    assert (done.returncode, done.stdout, await judge.calls()) == (1, "", 0)
    assert words in done.stderr


def says(role, text):
    return {"role": role, "content": text}


SYSTEM, ASK, AGAIN = says("system", "s"), says("user", "q"), says("user", "again")
EARLIER, GOOD, BAD = (says("assistant", text) for text in ("earlier", "good", "bad"))


@pytest.mark.parametrize(
    ("given", "shared", "prompt"),
    [
        (None, [ASK, EARLIER, AGAIN], [ASK, EARLIER, AGAIN]),
        ("q", [], "q"),
        ("q", [ASK], [ASK]),
        ("q", [SYSTEM, ASK], [SYSTEM, ASK]),
        ([SYSTEM], [ASK], [SYSTEM, ASK]),
        ("q", [EARLIER, AGAIN], [ASK, EARLIER, AGAIN]),
        ([ASK, EARLIER], [AGAIN], [ASK, EARLIER, AGAIN]),
        ([ASK, EARLIER], [ASK, EARLIER, AGAIN], [ASK, EARLIER, AGAIN]),
    ],
)
def test_leading_messages_that_both_share_are_the_prompt(given, shared, prompt):
    rows = rows_of({"prompt": given, "chosen": [*shared, GOOD], "rejected": [*shared, BAD]})
    assert [(row["prompt"], row["response"]) for row in rows] == [(prompt, [GOOD]), (prompt, [BAD])]


def test_equal_conversations_keep_their_last_message_as_the_answer():
    assert [row["response"] for row in rows_of({"chosen": [ASK, GOOD], "rejected": [ASK, GOOD]})] == [[GOOD]] * 2


def test_answers_to_different_questions_are_no_pair():
    with pytest.raises(InvalidRow, match="same prompt"):
        rows_of(pair([ASK, GOOD], [AGAIN, BAD]))


def test_the_interval_is_wilsons():
    assert wilson_interval(0.5, 100) == pytest.approx([0.4038, 0.5962], abs=1e-4)
    assert wilson_interval(1, 10) == pytest.approx([0.7225, 1], abs=1e-4)
