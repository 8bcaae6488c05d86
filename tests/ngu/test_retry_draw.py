import os
import subprocess
import sys

import pytest

from genrm_gateway import NeverGiveUp

CHAIN_IDS = [f"0_{index}" for index in range(2000)]


def chain_lengths(chain_ids, seed=0):
    ngu = NeverGiveUp(0.75, max_possible_score=1, seed=seed)
    lengths = dict.fromkeys(chain_ids, 1)
    for chain_id in chain_ids:
        while ngu.observe(chain_id, lengths[chain_id] - 1, [0]).decision == "retry":
            lengths[chain_id] += 1
    return lengths


def test_every_round_is_retried_at_the_asked_rate():
    lengths = chain_lengths(CHAIN_IDS).values()
    for rounds in (1, 2, 3):
        assert sum(length > rounds for length in lengths) / len(lengths) == pytest.approx(0.75**rounds, abs=0.04)


def test_draws_follow_the_seed_and_not_the_arrival_order():
    some = CHAIN_IDS[:100]
    assert chain_lengths(some) == chain_lengths(some[::-1]) != chain_lengths(some, seed=1)


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_draws_are_the_same_in_every_process_and_release(hash_seed):
    code = (
        "from genrm_gateway import NeverGiveUp; ngu = NeverGiveUp(0.5, max_possible_score=1); "
        "print([i for i in range(20) if ngu.observe(f'0_{i}', 0, [0]).decision == 'retry'])"
    )
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip()
        == "[0, 4, 5, 8, 9, 12, 16, 19]"
    )


def test_any_text_is_a_chain_id():
    assert NeverGiveUp(1, max_possible_score=1).observe("題\ud800", 0, [0]).next_prompt_id == "題\ud800_1"
