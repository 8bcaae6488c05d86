"""Each line of the data file is a chain, with what open-instruct's `ngu` branch computes for it at probability 1."""

import json
from pathlib import Path

import pytest

from genrm_gateway import NeverGiveUp

CHAINS = [json.loads(line) for line in Path(__file__).with_name("open_instruct_chains.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("chain", CHAINS)
def test_outcomes_match_open_instruct(chain):
    ngu = NeverGiveUp(1, **chain["settings"])
    for number, round in enumerate(chain["rounds"]):
        outcome = ngu.observe("0_7", number, round["rewards"], model_step=round["model_step"])
        want = round["expect"]
        assert (outcome.decision, outcome.attempt_count) == (want["decision"], want["attempt_count"])
        if outcome.decision == "accept":
            assert sorted({sample.round for sample in outcome.samples}) == want["kept_rounds"]
            assert outcome.sample_count == want["sample_count"]
            assert outcome.baseline_sample_count == want["baseline_sample_count"]
            assert outcome.baseline_reward_sum == pytest.approx(want["baseline_reward_sum"])
            assert [sample.advantage for sample in outcome.samples] == pytest.approx(want["advantages"], abs=1e-6)
