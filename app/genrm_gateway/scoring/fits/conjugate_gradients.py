"""Solves the sparse equations of a fit, in time that grows with the number of calls."""

from collections.abc import Mapping, Sequence
from operator import mul

_TOLERANCE = 1e-24  # on the squared residual
_MOST_STEPS = 500  # a fit takes a few dozen


def solve(rows: Sequence[Mapping[int, float]], targets: Sequence[float]) -> list[float]:
    """The x for which `rows` times x is `targets`. The matrix is symmetric, and positive semi-definite."""
    scales = [1 / row[number] if row[number] else 0.0 for number, row in enumerate(rows)]
    solution, direction, residual = [0.0] * len(rows), [0.0] * len(rows), list(targets)
    error = 1.0
    for _ in range(_MOST_STEPS):
        scaled = list(map(mul, scales, residual))
        last_error, error = error, sum(map(mul, scaled, residual))
        if error <= _TOLERANCE:
            break
        direction = _add(scaled, error / last_error, direction)
        product = [sum(map(mul, row.values(), map(direction.__getitem__, row))) for row in rows]
        if (curvature := sum(map(mul, direction, product))) <= 0:  # only rounding error is left
            break
        solution = _add(solution, error / curvature, direction)
        residual = _add(residual, -error / curvature, product)
    return solution


def _add(vector: list[float], factor: float, other: list[float]) -> list[float]:
    return [value + factor * change for value, change in zip(vector, other, strict=True)]
