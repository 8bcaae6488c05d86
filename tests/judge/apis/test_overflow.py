import json

import pytest

from genrm_gateway.judge.apis import says_overflow

# Each server's own wording, from its source or from bug reports that quote it.
OVERFLOWS = {
    "vllm": "This model's maximum context length is 4096 tokens. However, you requested 5060 tokens (4036 in the "
    "messages, 1024 in the completion). Please reduce the length of the messages or completion.",
    "vllm, no room to reply": "'max_tokens' or 'max_completion_tokens' is too large: 8192. This model's maximum "
    "context length is 32768 tokens and your request has 26113 input tokens (8192 > 32768 - 26113).",
    "vllm, input check": "You passed 131073 input tokens and requested 0 output tokens. However, the model's context "
    "length is only 131072 tokens, resulting in a maximum input length of 131072 tokens.",
    "vllm, engine": "The decoder prompt (length 8357) is longer than the maximum model length of 8192.",
    "vllm, no limit given": "max_tokens must be at least 1, got -2119.",
    "sglang": "The input (140000 tokens) is longer than the model's context length (131072 tokens).",
    "sglang, scheduler": "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens). Use a shorter "
    "input or enable --allow-auto-truncate.",
    "llama.cpp": "request (69716 tokens) exceeds the available context size (65536 tokens), try increasing it",
    "openai": {
        "message": "Input tokens exceed the configured limit of 272000 tokens.",
        "code": "context_length_exceeded",
    },
    "openai, responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "hosted": "prompt is too long: 210000 tokens",
}


@pytest.mark.parametrize("status", [400, 413, 422])
@pytest.mark.parametrize("error", OVERFLOWS.values(), ids=OVERFLOWS)
def test_a_servers_overflow_message_is_recognised(status: int, error: object) -> None:
    assert says_overflow(status, json.dumps({"error": error}))


@pytest.mark.parametrize("status", [200, 401, 404, 429, 500])
def test_other_statuses_are_no_overflow_whatever_they_say(status: int) -> None:
    assert not says_overflow(status, OVERFLOWS["vllm"])


@pytest.mark.parametrize(
    "body",
    [
        "",
        "413 Request Entity Too Large",
        "max_completion_tokens is too large: 16384.This model supports at most 8192 completion tokens.",
        "Unsupported parameter: 'max_tokens'",
        "max_tokens must be at least 1, got 0.",
    ],
)
def test_a_bad_setting_or_a_proxys_limit_is_no_overflow(body: str) -> None:
    assert not says_overflow(400, body)
    assert not says_overflow(413, body)


def test_an_answer_echoed_in_a_validation_error_is_not_the_servers_word() -> None:
    error = {"type": "extra_forbidden", "loc": ["body", "top_k"], "msg": "Extra inputs are not permitted"}
    assert not says_overflow(422, json.dumps({"detail": [error], "body": {"response_1": OVERFLOWS["vllm"]}}))
    assert not says_overflow(422, json.dumps({"detail": [error | {"input": OVERFLOWS["vllm"]}]}))


def test_a_body_that_is_not_json_is_read_as_text() -> None:
    assert says_overflow(400, OVERFLOWS["llama.cpp"])
    assert says_overflow(400, "[" * 5000 + OVERFLOWS["llama.cpp"])
