"""`judge_api: chat`: any instruct model, told how to judge by a template."""

from typing import Any

from genrm_gateway.judge.apis.completions import CompletionsApi, completion_request
from genrm_gateway.judge.apis.images import with_images
from genrm_gateway.judge.apis.protocol import Question
from genrm_gateway.judge.apis.schemas import response_format
from genrm_gateway.judge.apis.template import render_prompt


class ChatApi(CompletionsApi):
    def request(self, question: Question) -> dict[str, Any]:
        text = render_prompt(question)
        content = with_images(question, text) if question.rules.judge_images == "send" else text
        # One user message, since some models' chat templates refuse a system message.
        body = completion_request(question, [{"role": "user", "content": content}])
        if question.rules.judge_structured_output:
            body.setdefault("response_format", response_format(question))
        return body
