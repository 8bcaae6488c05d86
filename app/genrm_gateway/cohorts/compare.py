"""Judge answers that come all at once. It shares the judge and its limits with the cohorts, and stores nothing."""

import asyncio
import time
from collections.abc import Sequence

from genrm_gateway.cohorts.settlement import check_tolerated, settle
from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.clock import EvaluationClock
from genrm_gateway.judge.judge import Case, Judge
from genrm_gateway.judge.pool import Seat
from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.rollouts.prompt import Prompt
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair, plan_pairs
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.store.records import Result


async def compare_now(
    judge: Judge, rules: ScoringRules, prompt: Prompt, answers: Sequence[Answer], timeout_s: float
) -> tuple[Result, dict[Pair, Comparison], dict[str, float]]:
    """Raises JudgeFailed unless every answer gets a score."""
    rules = rules.model_copy(update={"comparison_mode": "rollout_cohort"})  # the request has no place for a baseline
    try:
        async with asyncio.timeout(None) as deadline:

            def set_clock(running: bool) -> None:
                if not deadline.expired():
                    deadline.reschedule(asyncio.get_running_loop().time() + timeout_s if running else None)

            clock = EvaluationClock(lambda: set_clock(True), lambda: set_clock(False))
            case = Case(Seat(time.time_ns() // 1000), rules, prompt, clock=clock)
            comparisons = await _compare_all(judge, case, answers)
    except TimeoutError:
        raise JudgeFailed(f"The judge did not finish within cohort_evaluation_timeout_s ({timeout_s:g} s).") from None
    result, metrics = settle(answers, comparisons, rules)
    if result.mask_reasons:
        slot, reason = min(result.mask_reasons.items())
        raise JudgeFailed(f"Answer {slot} has no score. {reason}")
    return result, comparisons, metrics


async def _compare_all(judge: Judge, case: Case, answers: Sequence[Answer]) -> dict[Pair, Comparison]:
    pairs = plan_pairs(len(answers), case.rules)
    unasked = iter(pairs)
    comparisons: dict[Pair, Comparison] = {}

    async def lane() -> None:
        for pair in unasked:
            comparisons[pair] = await judge.compare(case, pair, answers[pair.first].text, answers[pair.second].text)
            check_tolerated(pair, comparisons[pair], case.rules)

    try:
        async with asyncio.TaskGroup() as lanes:
            for _ in range(min(len(pairs), judge.pool.capacity)):
                lanes.create_task(lane())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return {pair: comparisons[pair] for pair in pairs}
