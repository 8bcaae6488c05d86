"""`judge_api: gym`: NeMo Gym's `genrm_model` server, which speaks the Responses format."""

from typing import Any

from genrm_gateway.judge.apis.errors import error_inside
from genrm_gateway.judge.apis.payload import joined_text, of_type, token_count
from genrm_gateway.judge.apis.protocol import Ending, Question, Reply, WrongShape
from genrm_gateway.judge.apis.roles import texts_by_role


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
        body["metadata"] = own_metadata | texts_by_role(question)
        body["input"] = [message | {"type": "message"} for message in question.conversation]
        return body

    def read(self, payload: Any) -> Reply:
        if error := error_inside(payload):
            return error
        if not isinstance(payload, dict) or not isinstance(payload.get("output"), list):
            raise WrongShape("the reply is not in the Responses format: it has no output list")
        messages, thoughts = of_type(payload["output"], "message"), of_type(payload["output"], "reasoning")
        text = "".join([joined_text(message.get("content"), "output_text") for message in messages])
        usage = payload.get("usage")
        tokens = token_count(usage, "input_tokens"), token_count(usage, "output_tokens")
        if trouble := _trouble(payload, has_written=bool(text or thoughts or usage)):
            return Reply(*trouble, "", *tokens)
        ending: Ending = "finished" if payload.get("status") == "completed" else "cut_off"
        return Reply(ending, text, "".join(map(_thought_text, thoughts)), *tokens)


def _trouble(payload: dict[str, Any], has_written: bool) -> tuple[Ending, str] | None:
    """What kept the judge from answering, and the server's words for it."""
    status, details = payload.get("status"), payload.get("incomplete_details")
    reason = str(details.get("reason")).lower() if isinstance(details, dict) else ""
    if reason.startswith("content_filter"):
        return "filtered", f"incomplete_details.reason: {reason}"
    if reason in ("abort", "error"):
        return "outage", f"incomplete_details.reason: {reason}"
    if status in ("failed", "cancelled"):
        return "outage", f"status: {status}"
    # Gym turns vLLM's refusal into an empty 200. A judge that ran out of tokens has reasoning or usage to show.
    if status == "incomplete" and not has_written:
        return "overflow", ""
    return None


def _thought_text(item: dict[str, Any]) -> str:
    return joined_text(item.get("summary"), "summary_text") or joined_text(item.get("content"), "reasoning_text")
