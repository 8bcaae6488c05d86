import pytest

from genrm_gateway.ngu import NeverGiveUp, compute_grouped_advantages

NOISY = 0.1 + 0.2  # 0.30000000000000004


@pytest.mark.parametrize("scale", [1, -1, 1e-12, 1e12])
def test_rounding_is_no_signal_in_any_round(scale):
    ngu = NeverGiveUp(1, max_possible_score=float("inf"))
    assert ngu.observe("c", 0, [0.3 * scale, NOISY * scale]).decision == "retry"
    assert ngu.observe("c", 1, [0.3 * scale + abs(scale) * 1e-12]).decision == "retry"
    assert ngu.observe("c", 2, [0.3 * scale + abs(scale) * 1e-8]).decision == "accept"


def test_standard_never_divides_by_a_spread_that_is_only_rounding():
    ngu = NeverGiveUp(
        1, max_possible_score=1, maintain_pending_ngu_completions=False, advantage_normalization_type="standard"
    )
    ngu.observe("c", 0, [0, 0])
    first, second = (sample.advantage for sample in ngu.observe("c", 1, [0.3, NOISY]).samples)
    assert first == second == pytest.approx(0.15)


def test_rewards_that_equal_the_best_are_anchored_with_it():
    first, second, loser = compute_grouped_advantages([0.3, NOISY, 0], [3], [12], [0.6])
    assert first == second == pytest.approx(0.25)
    assert loser == pytest.approx(-0.5)


def test_equal_rewards_at_their_baseline_have_no_advantage():
    assert compute_grouped_advantages([0.3, NOISY], [2], advantage_normalization_type="standard").tolist() == [0, 0]
    assert compute_grouped_advantages([NOISY, NOISY], [2], [1], [0.3]).tolist() == [0, 0]


def test_a_sum_that_falls_short_of_the_maximum_by_rounding_is_solved():
    assert NeverGiveUp(1, max_possible_score=1).observe("c", 0, [1 - 1e-16] * 2).reason == "solved"


def test_a_difference_that_passes_the_tolerance_by_rounding_is_no_signal():
    assert NeverGiveUp(1, max_possible_score=1, signal_tolerance=0.3).observe("c", 0, [0, NOISY]).decision == "retry"


def test_a_round_summed_in_another_order_is_the_same_round():
    ngu = NeverGiveUp(1, max_possible_score=1)
    assert ngu.observe("c", 0, [0.3, None]) == ngu.observe("c", 0, [NOISY, None])
    with pytest.raises(ValueError, match="other rewards"):
        ngu.observe("c", 0, [0.3, 0.3])
