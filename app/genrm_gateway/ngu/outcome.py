"""What `NeverGiveUp.observe` answers."""

from dataclasses import dataclass
from typing import Any, Literal

DropReason = Literal["solved", "max_rounds", "gave_up"]


@dataclass(frozen=True, slots=True)
class NguSample:
    """One completion of an accepted chain."""

    round: int
    rollout_index: int  # within its round
    reward: float | None  # None: masked
    advantage: float
    payload: Any


@dataclass(frozen=True, slots=True)
class NguOutcome:
    """What to do with a prompt: train on `samples`, sample it again, or move on."""

    decision: Literal["accept", "retry", "drop"]
    attempt_count: int  # the chain's rounds so far, this one included
    reason: DropReason | None = None
    next_prompt_id: str | None = None
    samples: tuple[NguSample, ...] = ()
    baseline_sample_count: int = 0  # unmasked samples of every round, kept or not
    baseline_reward_sum: float = 0.0

    @property
    def sample_count(self) -> int:
        """The length of `samples`, masked ones included, as `compute_grouped_advantages` wants it."""
        return len(self.samples)
