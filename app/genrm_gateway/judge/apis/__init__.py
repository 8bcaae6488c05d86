"""The wire formats of judges: how to ask about a pair, and how to read the reply. No I/O happens here."""

from genrm_gateway.judge.apis.chat import ChatApi
from genrm_gateway.judge.apis.genrm import GenrmApi
from genrm_gateway.judge.apis.gym import GymApi
from genrm_gateway.judge.apis.overflow import says_overflow
from genrm_gateway.judge.apis.protocol import JudgeApi, Question, Reply
from genrm_gateway.judge.apis.template import check_template

__all__ = ["APIS", "JudgeApi", "Question", "Reply", "check_template", "says_overflow"]

APIS: dict[str, JudgeApi] = {"genrm": GenrmApi(), "gym": GymApi(), "chat": ChatApi()}
