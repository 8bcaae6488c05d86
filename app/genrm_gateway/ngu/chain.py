"""What is remembered of a prompt between rounds. Values are frozen, so a refused round cannot leave a trace."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, SupportsIndex

from genrm_gateway.ngu.inputs import Rewards, check_same_length, read_integer, read_list, read_rewards


@dataclass(frozen=True, slots=True)
class Round:
    """One group of completions."""

    number: int
    model_step: int | None
    rewards: tuple[float | None, ...]
    payloads: tuple[Any, ...]

    def is_stale(self, model_step: int | None, max_age: int) -> bool:
        if max_age < 0 or model_step is None or self.model_step is None:
            return False
        return model_step - self.model_step > max_age


@dataclass(frozen=True, slots=True)
class Chain:
    """Totals over every round so far, and the rounds that are still worth training on."""

    next_round: int = 0
    best: float = -math.inf
    baseline_sample_count: int = 0
    baseline_reward_sum: float = 0.0
    last_rewards: tuple[float | None, ...] = ()  # to recognise a replay, even when no round is kept
    kept: tuple[Round, ...] = ()

    def extended(self, round: Round, round_best: float, max_age: int) -> "Chain":
        unmasked = [reward for reward in round.rewards if reward is not None]
        return Chain(
            next_round=round.number + 1,
            best=max(self.best, round_best),
            baseline_sample_count=self.baseline_sample_count + len(unmasked),
            baseline_reward_sum=self.baseline_reward_sum + math.fsum(unmasked),
            last_rewards=round.rewards,
            kept=(*(old for old in self.kept if not old.is_stale(round.model_step, max_age)), round),
        )

    def without_completions(self) -> "Chain":
        return replace(self, kept=())


def read_round(
    number: SupportsIndex, rewards: Rewards, model_step: SupportsIndex | None, payloads: Iterable[Any] | None
) -> Round:
    values = read_rewards("rewards", rewards)
    if all(reward is None for reward in values):
        raise ValueError("rewards is empty or all None, so this is no round. Sample the same round again.")
    if payloads is None:
        payloads = [None] * len(values)
    elif hasattr(payloads, "copy"):
        payloads = payloads.copy()  # an array's rows are views of a buffer that the trainer may fill again
    payloads = read_list("payloads", payloads)
    check_same_length("payloads", payloads, "rewards", values)
    return Round(
        number=read_integer("round", number, minimum=0),
        model_step=None if model_step is None else read_integer("model_step", model_step),
        rewards=tuple(values),
        payloads=tuple(payloads),
    )


def read_deciding_values(round: Round, scores: Rewards | None) -> list[float]:
    """The unmasked samples' scores, or their rewards if there are no scores."""
    values = round.rewards if scores is None else read_rewards("scores", scores)
    check_same_length("scores", values, "rewards", round.rewards)
    pairs = zip(values, round.rewards, strict=True)
    deciding = [value for value, reward in pairs if value is not None and reward is not None]
    if not deciding:
        raise ValueError("scores is None for every sample that has a reward. To decide on rewards, leave scores out.")
    return deciding
