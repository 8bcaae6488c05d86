import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genrm_gateway import NeverGiveUp, NguSample

policies = st.fixed_dictionaries(
    {
        "never_give_up": st.sampled_from([0.7, 1]),
        "maintain_pending_ngu_age": st.integers(-1, 3),
        "maintain_pending_ngu_completions": st.booleans(),
        "advantage_normalization_type": st.sampled_from(["centered", "standard"]),
        "signal_tolerance": st.sampled_from([0, 0.25]),
        "max_rounds": st.none() | st.integers(2, 5),
        "seed": st.integers(0, 9),
    }
)
groups = st.sampled_from([[0, 0], [0.1, 0.1], [0.1, None], [0.1, 0.3], [0.7, 0.7], [0, 0.7, 1], [1, 1]])
arrivals = st.lists(st.tuples(st.sampled_from("abc"), groups), min_size=4, max_size=20)


def always(**changes):
    return NeverGiveUp(1, max_possible_score=5, **changes)


def stored_v1():
    """Users hold checkpoints like this one: never edit the file to make a test pass."""
    return json.loads(Path(__file__).with_name("checkpoint_v1.json").read_text())


@settings(derandomize=True, max_examples=100, deadline=None)
@given(policies, arrivals)
def test_a_checkpoint_at_any_point_changes_no_later_outcome(policy, arrivals):
    steady = NeverGiveUp(max_possible_score=1, **policy)
    resumed = []
    for step, (chain_id, rewards) in enumerate(arrivals):
        resumed.append(NeverGiveUp(max_possible_score=1, **policy))
        resumed[-1].load_state_dict(json.loads(json.dumps(steady.state_dict(), sort_keys=True, allow_nan=False)))
        round = dict(steady.pending()).get(chain_id, 0)
        extras = {"model_step": step, "payloads": [[step, index] for index in range(len(rewards))]}
        want = steady.observe(chain_id, round, rewards, **extras)
        for ngu in resumed:
            assert ngu.observe(chain_id, round, rewards, **extras) == want
            assert ngu.pending() == steady.pending()


def test_the_written_format_is_version_1():
    ngu = always()
    ngu.observe("3_17", 0, [2.5, 1.5], scores=[2, 2], model_step=0)
    ngu.observe("3_1", 0, [1, 1])
    ngu.observe("3_17", 1, [1.5, None], scores=[1, None], model_step=9, payloads=[{"ids": [3]}, {"ids": [4]}])
    assert ngu.state_dict() == stored_v1()


def test_a_stored_version_1_checkpoint_resumes():
    ngu = always()
    ngu.load_state_dict(stored_v1())
    assert ngu.pending() == [("3_17", 2), ("3_1", 1)]
    assert ngu.observe("3_17", 1, [1.5, None]).next_prompt_id == "3_17_2"
    assert ngu.observe("3_17", 2, [2.5], model_step=10).samples == (
        NguSample(1, 0, 1.5, -0.5, {"ids": [3]}),
        NguSample(1, 1, None, 0, {"ids": [4]}),
        NguSample(2, 0, 2.5, 0.5, None),
    )


def test_loading_forgets_chains_begun_since():
    ngu = always()
    empty = ngu.state_dict()
    ngu.observe("c", 0, [0, 0])
    ngu.load_state_dict(empty)
    assert ngu.pending() == []


def test_the_loading_objects_settings_apply():
    ngu = always(maintain_pending_ngu_completions=False)
    ngu.load_state_dict(stored_v1())
    assert [sample.round for sample in ngu.observe("3_1", 1, [1, 2]).samples] == [1, 1]


def test_numpy_inputs_are_stored_as_plain_data():
    from_numpy, plain = always(), always()
    from_numpy.observe(
        np.str_("c"), np.int64(0), np.ones(2, np.float32), scores=[np.int8(2), np.float64(2)], model_step=np.int32(3)
    )
    from_numpy.observe(np.int64(7), 0, [np.False_, np.False_])
    plain.observe("c", 0, [1, 1], scores=[2, 2], model_step=3)
    plain.observe("7", 0, [0, 0])
    assert repr(from_numpy.state_dict()) == repr(plain.state_dict())


def test_editing_a_snapshot_reaches_neither_its_writer_nor_its_reader():
    ngu, loaded = always(), stored_v1()
    ngu.load_state_dict(loaded)
    for state in (loaded, ngu.state_dict()):
        state["chains"][0]["kept"][0]["payloads"][0]["ids"].clear()
        state["chains"][0]["kept"][0]["rewards"].clear()
        state["chains"][0]["last_rewards"].clear()
        state["chains"].clear()
    assert ngu.state_dict() == stored_v1()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"version": 2, "chains": []}, "version 2"),
        ({}, "version None"),
        (None, "version None"),
        ({"version": 1}, "damaged.*chains"),
        ({"version": 1, "chains": [stored_v1()["chains"][0], {"chain_id": "c"}]}, "damaged.*next_round"),
        ({"version": 1, "chains": [stored_v1()["chains"][0] | {"best": None}]}, "damaged.*best"),
    ],
)
def test_a_refused_checkpoint_changes_nothing(state, message):
    ngu = always()
    ngu.observe("mine", 0, [0, 0])
    with pytest.raises(ValueError, match=message):
        ngu.load_state_dict(state)
    assert ngu.pending() == [("mine", 1)]
