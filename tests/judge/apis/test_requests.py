import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from genrm_gateway.judge.apis import APIS, Question
from genrm_gateway.judge.apis.protocol import DEFAULT_PRINCIPLE
from genrm_gateway.scoring.rules import ScoringRules


def question(**rules: Any) -> Question:
    return Question(ScoringRules(**rules), "judge", [{"role": "user", "content": "Name a prime."}], None, "2", "9")


def settings_sent(api: str, settings: dict[str, Any]) -> dict[str, Any]:
    body = APIS[api].request(question(genrm_responses_create_params=settings, judge_structured_output=False))
    return {name: value for name, value in body.items() if name not in ("model", "messages", "input")}


@pytest.mark.parametrize(
    ("api", "recording"), [("genrm", "judge_v1_chat_completions.json"), ("gym", "judge_v1_responses.json")]
)
def test_the_request_equals_the_one_recorded_from_gym(api: str, recording: str) -> None:
    recorded = json.loads(Path(__file__).with_name(recording).read_bytes())
    turns = [("system", "Be brief."), ("user", "Name a knot."), ("assistant", "The bowline.")]
    conversation = [{"role": role, "content": text} for role, text in [*turns, ("user", "When would I use it?")]]
    detail = " Here is one more detail."
    model = "mock-genrm" if APIS[api].needs_model else None
    rules = ScoringRules(use_principle=True)
    asked = Question(
        rules, model, conversation, "Prefer practical advice.", "Answer 8." + detail, "Answer 2." + detail * 3
    )
    assert ("/v1" + APIS[api].path, APIS[api].request(asked)) == (recorded["path"], recorded["request"])


@pytest.mark.parametrize(
    ("use", "own", "default", "sent"),
    [
        (False, "own", "default", None),
        (True, "own", "default", "own"),
        (True, None, "default", "default"),
        (True, "", None, DEFAULT_PRINCIPLE),
    ],
)
def test_the_principle_is_the_rows_then_the_default(use: bool, own: str, default: str, sent: str) -> None:
    asked = replace(question(use_principle=use, default_principle=default), principle=own)
    assert APIS["gym"].request(asked)["metadata"].get("principle") == sent


@pytest.mark.parametrize("empty", ["", " \n"])
def test_an_empty_answer_is_sent_as_none_and_any_other_as_it_is(empty: str) -> None:
    messages = APIS["genrm"].request(replace(question(), first=empty, second=" 9\n"))["messages"]
    assert messages[1:] == [{"role": "response_1", "content": "None"}, {"role": "response_2", "content": " 9\n"}]


@pytest.mark.parametrize("api", ["genrm", "chat"])
@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, {}),
        ({"max_output_tokens": 9, "top_k": 20}, {"max_tokens": 9, "top_k": 20}),
        ({"max_output_tokens": 9, "max_tokens": 5}, {"max_tokens": 5}),
        ({"max_output_tokens": 9, "max_completion_tokens": 5}, {"max_completion_tokens": 5}),
        ({"reasoning": {"effort": "low"}}, {"reasoning_effort": "low"}),
        ({"extra_body": {"min_p": 0.1}}, {"min_p": 0.1}),
        ({"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "stream": True, "n": 4}, {}),
    ],
)
def test_settings_are_translated_for_chat_completions(api: str, settings: dict, sent: dict) -> None:
    assert settings_sent(api, settings) == sent


def test_instructions_become_a_system_message() -> None:
    body = APIS["genrm"].request(question(genrm_responses_create_params={"instructions": "Be strict."}))
    assert body["messages"][0] == {"role": "system", "content": "Be strict."}


def test_settings_are_translated_for_gym() -> None:
    settings = {"max_output_tokens": 9, "max_tokens": 5, "stream": True, "metadata": {"a": "b", "response_1": "c"}}
    assert settings_sent("gym", settings) == {
        "max_output_tokens": 5,
        "metadata": {"a": "b", "response_1": "2", "response_2": "9"},
    }


@pytest.mark.parametrize("api", APIS)
def test_a_request_leaves_what_the_cohort_shares_unchanged(api: str) -> None:
    asked, same = (question(genrm_responses_create_params={"max_tokens": 5, "metadata": {}}) for _ in range(2))
    APIS[api].request(asked)
    assert asked == same


def test_the_schema_allows_only_whole_verdicts_in_range() -> None:
    schema = APIS["chat"].request(question())["response_format"]["json_schema"]["schema"]
    allowed = {name: schema["properties"][name]["enum"] for name in schema["required"]}
    assert allowed == {"score_1": [1, 2, 3, 4, 5], "score_2": [1, 2, 3, 4, 5], "ranking": [1, 2, 3, 4, 5, 6]}
    assert (set(schema["properties"]), schema["additionalProperties"]) == (set(allowed), False)


def test_structured_output_can_be_turned_off() -> None:
    assert "response_format" not in APIS["chat"].request(question(judge_structured_output=False))
