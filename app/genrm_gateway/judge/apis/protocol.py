"""What every judge API takes and gives."""

from dataclasses import dataclass
from typing import Any, Protocol

from genrm_gateway.scoring.rules import ScoringRules

DEFAULT_PRINCIPLE = (
    "Prefer the response that better serves the person who asked. Correctness comes first, then doing what was asked, "
    "then clarity. A response that declines a harmful request beats one that helps with it. Give no credit for "
    "length, formatting or confidence alone, or for coming first."
)


@dataclass(frozen=True, slots=True)
class Question:
    """One ordered pair to judge."""

    rules: ScoringRules
    model: str | None
    conversation: list[dict[str, str]]
    principle: str | None  # the row's own
    first: str
    second: str

    def texts(self) -> dict[str, str]:
        """What the judge sees after the conversation, in order, under the names that every API uses."""
        texts = {}
        if self.rules.use_principle:
            texts["principle"] = self.principle or self.rules.default_principle or DEFAULT_PRINCIPLE
        texts["response_1"] = _shown(self.first)
        texts["response_2"] = _shown(self.second)
        return texts


def _shown(answer: str) -> str:
    return "None" if not answer or answer.isspace() else answer


@dataclass(frozen=True, slots=True)
class Reply:
    """A judge's reply, less its reasoning."""

    text: str
    finished: bool  # the judge ended it, and not the token limit or a filter
    overflow: bool  # the question did not fit the judge's context
    input_tokens: int
    output_tokens: int


class JudgeApi(Protocol):
    path: str  # follows a URL that ends in /v1
    needs_model: bool

    def request(self, question: Question) -> dict[str, Any]:
        """The JSON body to post."""

    def read(self, payload: Any) -> Reply:
        """Read the JSON body of a 200. Raises UnusableVerdict if it does not have this API's shape."""
