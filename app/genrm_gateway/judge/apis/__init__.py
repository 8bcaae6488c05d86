"""The wire formats of judges: how to put a question, and how to read the reply. No I/O happens here."""

from genrm_gateway.judge.apis.chat import ChatApi
from genrm_gateway.judge.apis.checks import check_rules
from genrm_gateway.judge.apis.errors import classify_error
from genrm_gateway.judge.apis.genrm import GenrmApi
from genrm_gateway.judge.apis.gym import GymApi
from genrm_gateway.judge.apis.protocol import ErrorMeaning, JudgeApi, Question, Reply, WrongShape
from genrm_gateway.scoring.calls import Judgment
from genrm_gateway.scoring.parsers import parse_rubric_mean, parse_scores, parse_verdict

__all__ = [
    "APIS",
    "ErrorMeaning",
    "JudgeApi",
    "Question",
    "Reply",
    "WrongShape",
    "check_rules",
    "classify_error",
    "read_judgment",
]

APIS: dict[str, JudgeApi] = {"genrm": GenrmApi(), "gym": GymApi(), "chat": ChatApi()}


def read_judgment(question: Question, text: str) -> Judgment:
    """The judgment in a finished reply. Raises UnusableVerdict."""
    if not question.ranked:
        return Judgment(parse_scores(text, len(question.answers)), ranked=False)
    if question.rules.score_source == "rubric_mean":
        verdict = parse_rubric_mean(text, {str(item.id): item.weight for item in question.rubric})
    else:
        verdict = parse_verdict(text)
    return Judgment((verdict.score_1, verdict.score_2), verdict.ranking)
