"""What the store holds, as typed values. Times are microseconds since 1970, by Redis's clock."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.rollouts.prompt import Prompt
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair
from genrm_gateway.scoring.rules import ScoringRules

State = Literal["collecting", "evaluating", "completed", "failed", "superseded"]


class Result(msgspec.Struct, frozen=True):
    """A completed cohort's outcome, by slot. A masked slot holds None, and has a reason. This is stored format."""

    rewards: list[float | None]
    scores: list[float | None]
    base_scores: list[float | None]
    parse_failure_rate: float = 0.0
    mask_reasons: dict[int, str] = {}


@dataclass(frozen=True, slots=True)
class Cohort:
    group_id: str
    group_attempt: int
    id_is_derived: bool
    state: State
    size: int
    slots: dict[int, str]  # fingerprints
    model: str | None
    created: int
    collected: int | None
    started: int | None  # the first judge call after it was complete
    finished: int | None
    deadline: int | None
    failure_kind: str | None
    reason: str
    result: Result | None

    @property
    def missing(self) -> list[int]:
        return [index for index in range(self.size) if index not in self.slots]


@dataclass(frozen=True, slots=True)
class Texts:
    prompt: Prompt
    rules: ScoringRules
    answers: dict[int, Answer]


@dataclass(frozen=True, slots=True)
class Dossier:
    """A cohort with as much of its content as was asked for."""

    cohort: Cohort
    comparisons: dict[Pair, Comparison]
    texts: Texts | None = None


_decode_result = msgspec.json.Decoder(Result).decode
_decode_prompt = msgspec.json.Decoder(Prompt).decode
_decode_answer = msgspec.json.Decoder(Answer).decode
_decode_comparison = msgspec.json.Decoder(Comparison).decode
_decode_rules = functools.lru_cache(maxsize=16)(ScoringRules.model_validate_json)


def as_dict(flat: list[Any]) -> dict[str, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def parse_cohort(group_id: str, flat: list[str]) -> Cohort:
    fields = as_dict(flat)
    times = {name: int(fields[name]) for name in ("collected", "started", "finished", "deadline") if name in fields}
    return Cohort(
        group_id=group_id,
        group_attempt=int(fields["attempt"]),
        id_is_derived=fields["derived"] == "1",
        state=fields["state"],
        size=int(fields["size"]),
        slots={int(name[5:]): value for name, value in fields.items() if name.startswith("slot:")},
        model=fields["model"] or None,
        created=int(fields["created"]),
        collected=times.get("collected"),
        started=times.get("started"),
        finished=times.get("finished"),
        deadline=times.get("deadline"),
        failure_kind=fields.get("kind") or None,
        reason=fields.get("reason", ""),
        result=_decode_result(fields["result"]) if "result" in fields else None,
    )


def parse_answers(fields: dict[str, str]) -> dict[int, Answer]:
    return {int(index): _decode_answer(answer) for index, answer in fields.items() if index.isdigit()}


def parse_dossier(group_id: str, cohort: list[str], texts: list[str], verdicts: list[str]) -> Dossier:
    comparisons = {Pair(*map(int, pair.split(":"))): _decode_comparison(c) for pair, c in as_dict(verdicts).items()}
    fields = as_dict(texts)
    content = (
        Texts(_decode_prompt(fields["prompt"]), _decode_rules(fields["rules"]), parse_answers(fields))
        if texts
        else None
    )
    return Dossier(parse_cohort(group_id, cohort), comparisons, content)


def microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
