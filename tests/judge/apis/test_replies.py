import json
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genrm_gateway.judge.apis import APIS, Reply
from genrm_gateway.scoring.verdict import UnusableVerdict


def recorded(name: str) -> dict[str, Any]:
    return json.loads(Path(__file__).with_name(f"judge_v1_{name}.json").read_bytes())["response"]


def completion(content: Any, finish_reason: str | None = "stop") -> dict[str, Any]:
    return {"choices": [{"finish_reason": finish_reason, "message": {"content": content, "reasoning": "Hm."}}]}


@pytest.mark.parametrize(
    ("api", "name"), [("genrm", "chat_completions"), ("chat", "chat_completions"), ("gym", "responses")]
)
def test_a_recorded_reply_is_read_without_its_reasoning(api: str, name: str) -> None:
    assert APIS[api].read(recorded(name)) == Reply('{"score_1": 2, "score_2": 4, "ranking": 5}', True, False, 50, 20)


@pytest.mark.parametrize("reason", ["length", "content_filter", "tool_calls", "abort", None])
def test_only_stop_finishes_a_completion(reason: str | None) -> None:
    assert not APIS["genrm"].read(completion("a", reason)).finished


@pytest.mark.parametrize("status", ["incomplete", "failed", None])
def test_only_completed_finishes_a_response(status: str | None) -> None:
    assert not APIS["gym"].read(recorded("responses") | {"status": status}).finished


def test_null_content_is_empty_text() -> None:
    assert APIS["genrm"].read(completion(None)) == Reply("", True, False, 0, 0)


def test_content_in_parts_is_joined_without_the_thinking() -> None:
    parts = [{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    assert APIS["chat"].read(completion(parts)).text == "ab"


def test_gyms_empty_reply_without_usage_is_an_overflow() -> None:
    assert APIS["gym"].read(recorded("responses_context_overflow")) == Reply("", False, True, 0, 0)


@pytest.mark.parametrize(
    "sign_of_work",
    [
        {"usage": {"input_tokens": 5, "output_tokens": 99}},
        {"output": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}]},
        {"output": [{"type": "message", "content": [{"type": "output_text", "text": "The first"}]}]},
    ],
)
def test_running_out_of_output_tokens_is_no_overflow(sign_of_work: dict[str, Any]) -> None:
    assert not APIS["gym"].read(recorded("responses_context_overflow") | sign_of_work).overflow


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("payload", [None, [], "ok", {"error": "x"}, {"choices": []}, {"choices": [{"text": "a"}]}])
def test_a_reply_of_another_shape_is_unusable(api: str, payload: Any) -> None:
    with pytest.raises(UnusableVerdict, match="the reply is not"):
        APIS[api].read(payload)


WORDS = st.sampled_from(["type", "text", "content", "message", "output_text", "prompt_tokens", "input_tokens"])
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(any_json, any_json)
def test_odd_content_and_usage_never_crash_a_reader(content: Any, usage: Any) -> None:
    payload = completion(content) | {"usage": usage, "output": [content, {"type": "message", "content": content}]}
    for api in APIS.values():
        reply = api.read(payload)
        assert isinstance(reply.text, str)
        assert min(reply.input_tokens, reply.output_tokens) >= 0
