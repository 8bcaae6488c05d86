"""The trainer's side of the gateway. Importing it loads no server code."""

from genrm_gateway.ngu import NeverGiveUp, NguOutcome, NguSample, compute_grouped_advantages

__all__ = [
    "NeverGiveUp",
    "NguOutcome",
    "NguSample",
    "compute_grouped_advantages",
]
