"""One group: its attempts, newest first, with their rewards and what the judge said."""

from collections.abc import Iterator

from rich.console import RenderableType, group
from rich.text import Text

from genrm_gateway.cli.status.findings import Json
from genrm_gateway.cli.status.parts import STYLES, heading, strip, table, text, time_left, waits_for
from genrm_gateway.cli.status.words import slot_list, time_between

_TOP_SCORE = 5
_BAR_WIDTH = 30


@group()
def group_view(reading: Json) -> Iterator[RenderableType]:
    yield text(f"Group {reading['group_id']}", "bold")
    for cohort in reversed(reading["attempts"]):
        yield from _progress(cohort, reading["now"])
        if cohort["rewards"]:
            yield ""
            yield _rewards(cohort)
        if cohort["comparisons"]:
            yield ""
            yield table(["First vs second", "Pass", "Scores", "Ranking"], map(_verdict, cohort["comparisons"]))
        for pair in cohort["troubles"]:
            yield text(f"{_names(pair)}, pass {pair['judge_idx']}: {pair['trouble']}. {pair['reason']}", "yellow")


def _progress(cohort: Json, now: str) -> Iterator[RenderableType]:
    failure, spent = cohort["failure"], time_between(cohort["created_at"], cohort["finished_at"] or now)
    kind = f" ({failure['kind']})" if failure else ""
    yield heading(f"Attempt {cohort['group_attempt']}: {cohort['state']}{kind}")
    missing = f", missing {slot_list(cohort['missing'])}" if cohort["missing"] else ""
    yield strip(cohort) + text(f"  {len(cohort['received'])} of {cohort['group_size']} rows{missing}")
    if cohort["finished_at"]:
        yield text(f"Took {spent}, and ended {time_between(cohort['finished_at'], now)} ago.")
    else:
        yield text(f"Waits for the {waits_for(cohort)}. Waited: {spent}. Time left: ") + time_left(cohort, now)
    if failure:
        yield text(failure["reason"], "red")


def _rewards(cohort: Json) -> RenderableType:
    # Tie-breaks and shaping can take a reward below 0 or above the top score.
    scale = [0, _TOP_SCORE, *(reward for reward in cohort["rewards"] if reward is not None)]
    low, high = min(scale), max(scale)

    def bar(reward: float) -> Text:
        return text("#" * round(_BAR_WIDTH * (reward - low) / (high - low)), STYLES["busy"])

    masked = ("-", "-", text("masked", STYLES["warn"]))
    rows = (
        (slot, *(masked if reward is None else (f"{score:.2f}", f"{reward:.2f}", bar(reward))))
        for slot, (reward, score) in enumerate(zip(cohort["rewards"], cohort["scores"], strict=True))
    )
    return table(["Slot", "Score", "Reward", ""], rows)


def _verdict(pair: Json) -> tuple[object, ...]:
    return _names(pair), pair["judge_idx"], f"{pair['score_1']:g} : {pair['score_2']:g}", f"{pair['ranking']:g}"


def _names(pair: Json) -> str:
    return " vs ".join("baseline" if slot < 0 else str(slot) for slot in (pair["response_i"], pair["response_j"]))
