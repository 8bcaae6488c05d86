"""`judge_api: genrm`: a GenRM whose own chat template turns three extra roles into its prompt."""

from typing import Any

from genrm_gateway.judge.apis.completions import CompletionsApi, completion_request
from genrm_gateway.judge.apis.protocol import Question
from genrm_gateway.judge.apis.roles import texts_by_role


class GenrmApi(CompletionsApi):
    def request(self, question: Question) -> dict[str, Any]:
        texts = [{"role": role, "content": text} for role, text in texts_by_role(question).items()]
        return completion_request(question, question.conversation + texts)
