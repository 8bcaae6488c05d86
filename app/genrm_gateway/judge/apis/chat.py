"""`judge_api: chat`: any instruct model, told how to judge by a template."""

from typing import Any

from genrm_gateway.judge.apis.completions import CompletionsApi, completion_request
from genrm_gateway.judge.apis.protocol import Question
from genrm_gateway.judge.apis.template import render_prompt

# Enums, because not every server enforces `minimum` and `maximum`. No free text, because a weak model may never end
# a string, and not every server takes `maxLength`.
_SCORE = {"type": "integer", "enum": [1, 2, 3, 4, 5]}
_RANKING = {"type": "integer", "enum": [1, 2, 3, 4, 5, 6]}
_RESPONSE_FORMAT = {
    "type": "json_schema",
    "json_schema": {
        "name": "verdict",
        "strict": True,
        "schema": {
            "type": "object",
            "properties": {"score_1": _SCORE, "score_2": _SCORE, "ranking": _RANKING},
            "required": ["score_1", "score_2", "ranking"],
            "additionalProperties": False,
        },
    },
}


class ChatApi(CompletionsApi):
    def request(self, question: Question) -> dict[str, Any]:
        # One user message, since some models' chat templates refuse a system message.
        body = completion_request(question, [{"role": "user", "content": render_prompt(question)}])
        if question.rules.judge_structured_output:
            body.setdefault("response_format", _RESPONSE_FORMAT)
        return body
