"""The trainer's side of the gateway. Importing it loads no server code."""

import importlib
from typing import TYPE_CHECKING, Any

from genrm_gateway.errors import GatewayError, InvalidBatch

if TYPE_CHECKING:
    from genrm_gateway.client import (
        AsyncClient,
        Client,
        CohortStatus,
        Group,
        Score,
        ScoredGroup,
        TrlReward,
        make_groups,
    )
    from genrm_gateway.ngu import NeverGiveUp, NguOutcome, NguSample, compute_grouped_advantages

__all__ = [
    "AsyncClient",
    "Client",
    "CohortStatus",
    "GatewayError",
    "Group",
    "InvalidBatch",
    "NeverGiveUp",
    "NguOutcome",
    "NguSample",
    "Score",
    "ScoredGroup",
    "TrlReward",
    "compute_grouped_advantages",
    "make_groups",
]

if not TYPE_CHECKING:  # a type checker would take any misspelled name for one of these

    def __getattr__(name: str) -> Any:
        """Names load on first use: every server process imports this package, and needs neither httpx nor NumPy."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        of_ngu = name in ("NeverGiveUp", "NguOutcome", "NguSample", "compute_grouped_advantages")
        return getattr(importlib.import_module(".ngu" if of_ngu else ".client", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
