"""The wire formats of judges: how to put a question, and how to read the reply. No I/O happens here."""

from genrm_gateway.judge.apis.chat import ChatApi
from genrm_gateway.judge.apis.genrm import GenrmApi
from genrm_gateway.judge.apis.gym import GymApi
from genrm_gateway.judge.apis.overflow import classify_error
from genrm_gateway.judge.apis.protocol import ErrorMeaning, JudgeApi, Question, Reply
from genrm_gateway.judge.apis.template import check_template
from genrm_gateway.scoring.calls import Judgment
from genrm_gateway.scoring.parsers import parse_verdict
from genrm_gateway.scoring.rules import ScoringRules

__all__ = ["APIS", "ErrorMeaning", "JudgeApi", "Question", "Reply", "check_rules", "classify_error", "read_judgment"]

APIS: dict[str, JudgeApi] = {"genrm": GenrmApi(), "gym": GymApi(), "chat": ChatApi()}


def read_judgment(question: Question, text: str) -> Judgment:
    """The judgment in a finished reply. Raises UnusableVerdict."""
    verdict = parse_verdict(text)
    return Judgment((verdict.score_1, verdict.score_2), verdict.ranking)


def check_rules(rules: ScoringRules) -> None:
    """Raise ValueError, with a message that names the setting, if the judge could not be asked under these rules."""
    if rules.judge_template is None:
        return
    if rules.judge_api != "chat":
        raise ValueError("judge_template is used by judge_api: chat alone. Set that, or remove the template.")
    try:
        check_template(rules.judge_template)
    except ValueError as error:
        raise ValueError(f"judge_template is wrong: {error}") from None
