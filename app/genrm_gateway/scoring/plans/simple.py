"""Gym's two strategies, and those that show each answer without its siblings."""

from itertools import combinations

from genrm_gateway.scoring.calls import BASELINE
from genrm_gateway.scoring.plans.shape import Shape


def circular(shape: Shape) -> list[tuple[int, int]]:
    return [(slot, (slot + 1) % shape.size) for slot in range(shape.size)]


def all_pairs(shape: Shape) -> list[tuple[int, int]]:
    pairs = combinations(range(shape.size), 2)
    # A slot's partners on either side alternate between odd and even distances, so it leads in every other pair.
    return [(j, i) if shape.balance_positions and (j - i) % 2 == 0 else (i, j) for i, j in pairs]


def fixed_baseline(shape: Shape) -> list[tuple[int, int]]:
    return [(BASELINE, slot) if slot % 2 else (slot, BASELINE) for slot in range(shape.size)]


def pointwise(shape: Shape) -> list[tuple[int]]:
    return [(slot,) for slot in range(shape.size)]
