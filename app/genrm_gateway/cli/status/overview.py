"""The whole run. The findings come first, so that a short terminal still shows them."""

from collections.abc import Iterator

from rich.console import RenderableType, group

from genrm_gateway.cli.status.findings import Json, findings, read_signs
from genrm_gateway.cli.status.parts import STYLES, heading, strip, table, text, time_left, waits_for
from genrm_gateway.cli.status.words import percent, slot_list, time_between


@group()
def overview(reading: Json) -> Iterator[RenderableType]:
    model = reading["judge_model"] or "not known"
    yield text(f"namespace {reading['namespace']}, model {model}, as of {reading['now'][11:19]} UTC", "dim")
    rows = [(text(it.subject, "bold"), text(it.headline, STYLES[it.level]), it.detail) for it in findings(reading)]
    yield table(["", "", ""], rows)
    yield heading(", ".join(f"{total:,} {state}" for state, total in reading["cohorts"].items()))
    for section in (_waiting, _replicas, _signs, _failed):
        yield from section(reading)


def outage_view(error: Json) -> RenderableType:
    subject = {"store_unavailable": "Store: down. ", "unreachable": "Gateway: down. "}.get(error["code"], "")
    return text(subject + error["detail"], STYLES["bad"])


def _waiting(reading: Json) -> Iterator[RenderableType]:
    cohorts, now = reading["waiting"], reading["now"]
    if not cohorts:
        yield heading("Nothing is waiting.")
        return
    total = max(reading["cohorts"]["collecting"] + reading["cohorts"]["evaluating"], len(cohorts))
    yield heading(f"Waiting cohorts, oldest first ({len(cohorts)} of {total:,})")
    rows = (
        (
            _name(cohort),
            waits_for(cohort),
            strip(cohort),
            slot_list(cohort["missing"], 4),
            time_between(cohort["created_at"], now),
            time_left(cohort, now),
        )
        for cohort in cohorts
    )
    yield table(["Group", "Waits for", "Slots", "Missing", "Waited", "Left"], rows)


def _replicas(reading: Json) -> Iterator[RenderableType]:
    yield heading("Judges")
    yield table(["Replica", "State", "In flight", "Calls", "Errors", "Mean"], map(_replica, reading["judges"]))
    yield from (text(replica["trouble"], "red") for replica in reading["judges"] if replica["trouble"])


def _replica(replica: Json) -> tuple[object, ...]:
    state = text("up", STYLES["ok"]) if replica["calls"] else text("no reply yet", STYLES["idle"])
    return (
        replica["url"],
        state if replica["healthy"] else text("failing", STYLES["bad"]),
        f"{replica['in_flight']}/{replica['limit']}",
        f"{replica['calls']:,}",
        f"{replica['errors']:,}",
        "-" if replica["mean_seconds"] is None else f"{replica['mean_seconds']:.1f}s",
    )


def _signs(reading: Json) -> Iterator[RenderableType]:
    signs = read_signs(reading)
    yield heading("Judge health, last hour")
    rows = (
        (
            sign["label"],
            text(percent(sign["share"]), STYLES[sign["level"]]),
            f"{sign['low']:.0%} to {sign['high']:.0%}",
            f"{sign['count']:,} of {sign['total']:,} {sign['of']}{', too few' * (sign['level'] == 'idle')}",
        )
        for sign in signs
    )
    yield table(["Sign", "Share", "Warns outside", "Samples"], rows)
    yield from (text(sign["hint"], "yellow") for sign in signs if sign["level"] == "warn")


def _failed(reading: Json) -> Iterator[RenderableType]:
    if cohorts := reading["failed"]:
        yield heading("Failed cohorts, newest first (`genrm-gateway status GROUP_ID` says why)")
        rows = (
            (
                _name(cohort),
                text(cohort["failure"]["kind"], "red"),
                slot_list(cohort["missing"], 4),
                f"{time_between(cohort['finished_at'], reading['now'])} ago",
            )
            for cohort in cohorts
        )
        yield table(["Group", "Kind", "Missing", "Ended"], rows)


def _name(cohort: Json) -> str:
    attempt = cohort["group_attempt"]
    return f"{cohort['group_id']} (attempt {attempt})" if attempt else str(cohort["group_id"])
