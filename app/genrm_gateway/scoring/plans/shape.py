"""What a strategy is told about the plan that it makes."""

from typing import NamedTuple


class Shape(NamedTuple):
    size: int
    views: int
    answers_per_call: int
    balance_positions: bool
