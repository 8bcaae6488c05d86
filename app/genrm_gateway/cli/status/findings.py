"""Is it the policy, the judge or the store, and is the judge sound? api/ui/findings.js gives the same answers."""

import json
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from genrm_gateway.cli.status.words import count, percent, seconds_between, slot_list, time_between

Json = dict[str, Any]
Level = Literal["ok", "busy", "idle", "warn", "bad"]

_RECENT_S = 300
_SIGN_RULES = json.loads((files("genrm_gateway.api") / "ui" / "signs.json").read_bytes())


class Finding(NamedTuple):
    subject: str
    level: Level
    headline: str
    detail: str


def findings(reading: Json) -> list[Finding]:
    """`reading` is /v1/stats, with the oldest `waiting` cohorts of both states, and the newest `failed` ones."""
    return [_policy(reading), _judge(reading), _store(reading["store"]), _verdicts(read_signs(reading))]


def is_late(cohort: Json, now: str) -> bool:
    """It has used more than half of the time that it may spend in its present stage."""
    start = cohort["judging_since"] or cohort["created_at"]
    return seconds_between(start, now) > seconds_between(start, cohort["deadline_at"]) / 2


def read_signs(stats: Json) -> list[Json]:
    signs = [rule | stats["judge_health"][name] for name, rule in _SIGN_RULES["signs"].items()]
    return [sign | {"level": _sign_level(sign)} for sign in signs]


def _sign_level(sign: Json) -> Level:
    if sign["total"] < _SIGN_RULES["min_samples"]:
        return "idle"
    return "ok" if sign["low"] <= sign["share"] <= sign["high"] else "warn"


def _recent_failure(reading: Json, kind: str) -> str | None:
    """A cohort that has failed waits for nothing, and its culprit would look idle."""
    ends = [cohort["finished_at"] for cohort in reading["failed"] if cohort["failure"]["kind"] == kind]
    if ends and seconds_between(max(ends), reading["now"]) < _RECENT_S:
        return f"Last seen {time_between(max(ends), reading['now'])} ago."
    return None


def _policy(reading: Json) -> Finding:
    oldest = next((cohort for cohort in reading["waiting"] if cohort["state"] == "collecting"), None)
    detail = "No cohort is collecting."
    if oldest:
        slots = f"slot{'s' * (len(oldest['missing']) != 1)} {slot_list(oldest['missing'], 4)}"
        detail = f"The oldest has waited {time_between(oldest['created_at'], reading['now'])} for {slots}."
    if oldest and is_late(oldest, reading["now"]):
        return Finding("Policy", "warn", "Rows are late", detail)
    if failure := _recent_failure(reading, "collection_timeout"):
        return Finding("Policy", "warn", "Rows never came", f"{failure} {detail}")
    if not oldest:
        return Finding("Policy", "ok", "No rows missing", detail)
    return Finding("Policy", "busy", f"Rows due for {count(reading['cohorts']['collecting'], 'cohort')}", detail)


def _judge(reading: Json) -> Finding:
    replicas, queued, now = reading["judges"], reading["queued"], reading["now"]
    evaluating = [cohort for cohort in reading["waiting"] if cohort["state"] == "evaluating"]
    detail = "No cohort waits for it."
    if evaluating:
        total, age = count(reading["cohorts"]["evaluating"], "cohort"), time_between(evaluating[0]["created_at"], now)
        detail = f"{total} to judge, {queued} queued. The oldest is {age} old."
    if down := sum(not replica["healthy"] for replica in replicas):
        headline = f"{down} of {count(len(replicas), 'replica')} failing"
        return Finding("Judge", "bad" if down == len(replicas) else "warn", headline, detail)
    if any(cohort["judging_since"] and is_late(cohort, now) for cohort in evaluating):
        return Finding("Judge", "warn", "Verdicts are late", detail)
    if failure := _recent_failure(reading, "judge_failed"):
        return Finding("Judge", "warn", "Failed a cohort", f"{failure} {detail}")
    if queued and all(replica["in_flight"] for replica in replicas):
        return Finding("Judge", "busy", "At its limit", detail)
    return Finding("Judge", "busy", "Judging", detail) if evaluating else Finding("Judge", "ok", "Idle", detail)


def _store(store: Json) -> Finding:
    if store["full"]:
        return Finding("Store", "bad", "Full", "It refuses rows. Raise maxmemory, or lower cohort_result_ttl_s.")
    address = store["address"]
    return Finding("Store", "ok", "Up", address if address.startswith("redis") else "On a local socket.")


def _verdicts(signs: list[Json]) -> Finding:
    if odd := [f"{sign['label']}: {percent(sign['share'])}." for sign in signs if sign["level"] == "warn"]:
        return Finding("Verdicts", "warn", "Suspect", " ".join(odd))
    if measured := sum(sign["level"] == "ok" for sign in signs):
        return Finding("Verdicts", "ok", "No warning sign", f"{measured} of {len(signs)} signs have enough samples.")
    return Finding("Verdicts", "idle", "Too few to tell", "Few cohorts were judged in the last hour.")
