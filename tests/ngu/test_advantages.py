import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genrm_gateway import compute_grouped_advantages

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeded = settings(derandomize=True, max_examples=200, deadline=None)

normalizations = st.sampled_from(["centered", "standard"])
# Tenths are inexact as floats, and a coarse grid makes ties common.
rewards = st.integers(-20, 50).map(lambda tenths: tenths / 10)
groups = st.lists(rewards, min_size=1, max_size=8)
baselines = st.integers(-300, 600).map(lambda hundredths: hundredths / 100)


def against(baseline, group, normalization="centered"):
    return compute_grouped_advantages(
        group, [len(group)], [16], [16 * baseline], advantage_normalization_type=normalization
    ).tolist()


@seeded
@given(groups, baselines, normalizations)
def test_advantages_keep_the_reward_order_whatever_the_baseline(group, baseline, normalization):
    pairs = zip(group, against(baseline, group, normalization), strict=True)
    for (reward_a, advantage_a), (reward_b, advantage_b) in itertools.combinations(pairs, 2):
        assert np.sign(advantage_a - advantage_b) == np.sign(reward_a - reward_b)


@seeded
@given(groups.filter(lambda group: len(set(group)) > 1), baselines, normalizations)
def test_advantages_sum_to_zero_whatever_the_baseline(group, baseline, normalization):
    assert sum(against(baseline, group, normalization)) == pytest.approx(0, abs=1e-9)


def exactly_anchored(baseline, group):
    relative = [reward - baseline for reward in group]
    best = max(relative)
    others = [value for value in relative if value < best]
    if not others:
        return relative
    if best <= 0:
        return [reward - sum(group) / len(group) for reward in group]
    if sum(others) < 0:
        scale = -best * relative.count(best) / sum(others)
        if max(others) * scale < best:
            return [value * scale if value < best else value for value in relative]
    return [value - sum(relative) / len(others) if value < best else value for value in relative]


def test_rounding_never_changes_the_choice_between_scaling_and_shifting():
    tenths = [Fraction(n, 10) for n in range(8)]
    for baseline, group in itertools.product(tenths, itertools.combinations_with_replacement(tenths, 4)):
        want = [float(advantage) for advantage in exactly_anchored(baseline, group)]
        assert against(float(baseline), [float(reward) for reward in group]) == pytest.approx(want), (baseline, group)


@seeded
@given(groups, st.integers(1, 500))
def test_the_best_samples_keep_their_lead_over_the_baseline(group, hundredths):
    assert max(against(max(group) - hundredths / 100, group)) == pytest.approx(hundredths / 100)


@seeded
@given(st.integers(1, 6).flatmap(lambda n: st.lists(st.lists(rewards, min_size=n, max_size=n), min_size=1, max_size=5)))
def test_equal_sized_groups_without_baselines_match_the_reshape_formula(rows):
    table = np.array(rows)
    sizes = [table.shape[1]] * len(table)
    centered = table - table.mean(axis=1, keepdims=True)
    standard = centered / (table.std(axis=1, keepdims=True) + 1e-8)
    assert compute_grouped_advantages(table.ravel(), sizes) == pytest.approx(centered.ravel(), abs=1e-12)
    got = compute_grouped_advantages(table.ravel(), sizes, advantage_normalization_type="standard")
    assert got == pytest.approx(standard.ravel(), abs=1e-6)


@seeded
@given(st.lists(st.tuples(groups, baselines), min_size=1, max_size=5), normalizations)
def test_a_group_is_unaffected_by_its_neighbours(cases, normalization):
    together = compute_grouped_advantages(
        [reward for group, _ in cases for reward in group],
        [len(group) for group, _ in cases],
        [16] * len(cases),
        [16 * baseline for _, baseline in cases],
        advantage_normalization_type=normalization,
    )
    alone = [advantage for group, baseline in cases for advantage in against(baseline, group, normalization)]
    assert together.tolist() == alone


@seeded
@given(groups, st.integers(0, 8), baselines, normalizations)
def test_a_masked_sample_gets_zero_and_changes_no_other(group, place, baseline, normalization):
    plain = against(baseline, group, normalization)
    masked = against(baseline, [*group[:place], None, *group[place:]], normalization)
    assert masked == [*plain[:place], 0, *plain[place:]]


@pytest.mark.parametrize(
    ("group", "baseline", "want"),
    [
        pytest.param([5, 2, 1], 3, [2, -2 / 3, -4 / 3], id="scaled"),
        pytest.param([5, 4.5, 3.5, 3], 2.5, [2.5, 0, -1, -1.5], id="shifted: scaling would flip signs"),
        pytest.param([5, 4, 0], 2.25, [2.75, 0.625, -3.375], id="shifted: the runner-up would overtake"),
        pytest.param([0.5, 0.4, 0], 0.3, [0.2, 0.1, -0.3], id="already summing to zero"),
        pytest.param([0.3, 0.1, -0.2], 0, [0.3, 0, -0.3], id="shifted: the runner-up would draw level"),
        pytest.param([3, 2, 0], 1, [2, 0, -2], id="shifted: the others sum to zero"),
        pytest.param([2, 1], 2, [0.5, -0.5], id="own mean: the max equals the baseline"),
        pytest.param([2, 1], 4, [0.5, -0.5], id="own mean: the max is below the baseline"),
    ],
)
def test_the_others_balance_the_anchored_positives(group, baseline, want):
    assert against(baseline, group) == pytest.approx(want)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(("group", "total"), [([0.7, 0.1], 0.7 * 3), ([0, -0.6], 0.3 - 0.1 - 0.2)])
def test_a_baseline_a_rounding_error_below_the_max_is_level_with_it(group, total, unit):
    advantages = compute_grouped_advantages([reward * unit for reward in group], [2], [3], [total * unit])
    assert advantages / unit == pytest.approx([0.3, -0.3])


def test_standard_divides_by_the_population_std():
    assert against(0.25, [1, 0], "standard") == pytest.approx([1.5, -1.5])


@pytest.mark.parametrize("baseline", [-1, 0.7])
def test_standard_leaves_equal_rewards_undivided(baseline):
    assert against(baseline, [0.1, 0.1, 0.1], "standard") == pytest.approx([0.1 - baseline] * 3)


def test_equal_rewards_without_a_baseline_get_exactly_zero():
    assert compute_grouped_advantages([0.1] * 3, [3], advantage_normalization_type="standard").tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.float64, object])
def test_arrays_give_what_lists_give_and_stay_unchanged(dtype):
    array = np.array([1, 0, 0, 0, 1, 1], dtype=dtype)
    got = compute_grouped_advantages(array, np.array([4, 2]), np.array([8, 4]), np.array([1, 2], dtype=np.float32))
    assert got.dtype == np.float64
    assert got.tolist() == compute_grouped_advantages([1, 0, 0, 0, 1, 1], [4, 2], [8, 4], [1, 2]).tolist()
    assert array.tolist() == [1, 0, 0, 0, 1, 1]


def test_a_masked_array_masks_its_samples():
    assert compute_grouped_advantages(np.ma.masked_invalid([1, math.nan, 0]), [3]).tolist() == [0.5, 0, -0.5]


def test_an_empty_batch_has_no_advantages():
    assert compute_grouped_advantages([], []).tolist() == compute_grouped_advantages([], [], [], []).tolist() == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (([1, 0, 0], [2]), "sample_counts add up to 2"),
        (([1, 0], [2, 0]), r"sample_counts\[1\]"),
        (([1, 0], [2.0]), r"sample_counts\[0\]"),
        (([1, 0], 2), "sample_counts"),
        (([1, math.nan], [2]), r"rewards\[1\]"),
        ((np.array([math.inf, 0]), [2]), r"rewards\[0\]"),
        ((["1", 0], [2]), r"rewards\[0\]"),
        ((np.zeros((2, 2)), [2]), r"rewards\[0\]"),
        (([1, 0, None, None], [2, 2]), "group 1"),
        (([1, 0], [2], [4]), "baseline_reward_sums"),
        (([1, 0], [2], None, [1]), "baseline_sample_counts"),
        (([1, 0], [2], [4, 4], [1]), "baseline_sample_counts has length 2"),
        (([1, 0], [2], [4], []), "baseline_reward_sums has length 0"),
        (([1, 0], [2], [0], [1]), r"baseline_sample_counts\[0\]"),
        (([1, 0], [2], [4], [math.nan]), r"baseline_reward_sums\[0\]"),
    ],
)
def test_a_bad_argument_is_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        compute_grouped_advantages(*arguments)


def test_an_unknown_normalization_is_named():
    with pytest.raises(ValueError, match=r"advantage_normalization_type.*'max_rl'"):
        compute_grouped_advantages([1, 0], [2], advantage_normalization_type="max_rl")
