"""What every judge API takes and gives."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.rollouts.prompt import Prompt
from genrm_gateway.scoring.calls import Call
from genrm_gateway.scoring.rules import ScoringRules

DEFAULT_PRINCIPLE = (
    "Prefer the response that better serves the person who asked. Correctness comes first, then doing what was asked, "
    "then clarity. A response that declines a harmful request beats one that helps with it. Give no credit for "
    "length, formatting or confidence alone, or for coming first."
)


@dataclass(frozen=True, slots=True)
class Question:
    """What one call asks the judge."""

    rules: ScoringRules
    model: str | None
    prompt: Prompt
    answers: tuple[Answer, ...]  # in the order shown
    call: Call

    @property
    def conversation(self) -> list[dict[str, str]]:
        return self.prompt.conversation

    @property
    def ranked(self) -> bool:
        """Whether the judge is asked to rank a pair, and not only to score answers."""
        return self.rules.answers_per_call == 2

    def texts(self) -> dict[str, str]:
        """What the judge sees after the conversation, in order, under the names that every API uses."""
        texts = {}
        if self.rules.use_principle:
            texts["principle"] = self.prompt.principle or self.rules.default_principle or DEFAULT_PRINCIPLE
        for place, answer in enumerate(self.answers, 1):
            texts[f"response_{place}"] = _shown(answer.text)
        return texts


def _shown(answer: str) -> str:
    return "None" if not answer or answer.isspace() else answer


Ending = Literal["finished", "cut_off", "overflow", "filtered", "outage"]


@dataclass(frozen=True, slots=True)
class Reply:
    """The body of a 200."""

    ending: Ending
    text: str  # for an error inside the 200, the server's words
    reasoning: str  # if the server has split it off
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class ErrorMeaning:
    """What a reply with an error status means."""

    kind: Literal["outage", "refused", "overflow", "filtered"]
    advice: str = ""  # how to mend a refusal


class JudgeApi(Protocol):
    path: str  # follows a URL that ends in /v1
    needs_model: bool

    def request(self, question: Question) -> dict[str, Any]:
        """The JSON body to post."""

    def read(self, payload: Any) -> Reply:
        """Read the JSON body of a 200. Raises UnusableVerdict if it does not have this API's shape."""
