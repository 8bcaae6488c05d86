"""`judge_api: gym`: NeMo Gym's `genrm_model` server, which speaks the Responses format."""

from typing import Any

from genrm_gateway.judge.apis.payload import joined_text, of_type, token_count
from genrm_gateway.judge.apis.protocol import Question, Reply
from genrm_gateway.scoring.verdict import UnusableVerdict


class GymApi:
    path = "/responses"
    needs_model = False

    def request(self, question: Question) -> dict[str, Any]:
        body = dict(question.rules.genrm_responses_create_params)
        body.pop("stream", None)
        # Gym refuses fields that the Responses format lacks.
        for chat_name in ("max_tokens", "max_completion_tokens"):
            if chat_name in body:
                body["max_output_tokens"] = body.pop(chat_name)
        if question.model is not None:
            body["model"] = question.model
        own_metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
        body["metadata"] = own_metadata | question.texts()
        body["input"] = [message | {"type": "message"} for message in question.conversation]
        return body

    def read(self, payload: Any) -> Reply:
        if not isinstance(payload, dict) or not isinstance(payload.get("output"), list):
            raise UnusableVerdict("the reply is not in the Responses format: it has no output list")
        messages = of_type(payload["output"], "message")
        text = "".join(joined_text(message.get("content"), "output_text") for message in messages)
        status, usage = payload.get("status"), payload.get("usage")
        # Gym turns vLLM's refusal into an empty 200. A judge that ran out of tokens has reasoning or usage to show.
        is_empty = not text and not of_type(payload["output"], "reasoning")
        overflowed = status == "incomplete" and is_empty and not usage
        return Reply(
            text=text,
            ending="finished" if status == "completed" else "overflow" if overflowed else "cut_off",
            reasoning="",
            input_tokens=token_count(usage, "input_tokens"),
            output_tokens=token_count(usage, "output_tokens"),
        )
