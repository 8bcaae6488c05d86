import pytest

from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.rollouts.rollout import RowLimits, read_rollout
from tests.rig.rows import plain, row

LIMITS = RowLimits(default_size=4, max_size=256)


def read(**fields):
    return read_rollout(row("g", 0, extra=fields), LIMITS)


def with_input(given):
    return read(responses_create_params={"input": given})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("_ng_group_attempt", value) for value in (-1, True, 1.5, "1", float("nan"), 10**30, [])),
        *(("_ng_rollout_index", value) for value in (None, -1, 4, False, "0")),
        *(("_ng_group_id", value) for value in ("", "x" * 257, True, 1.5, {}, "cut \ud83d")),
        *(("_ng_group_size", value) for value in (0, 257, "4")),
        ("rollout_index", 1),
        ("rollout_index", False),
        ("group_id", "other"),
        ("principle", 7),
        ("responses_create_params", "text"),
        ("responses_create_params", {"input": None}),
        ("responses_create_params", {"input": ["text"]}),
        ("responses_create_params", {"input": [{"role": "user", "content": 7}]}),
        ("responses_create_params", {"input": [{"from": "human", "value": "Hi"}]}),
        ("response", None),
        ("response", {"choices": []}),
        ("response", {"output": [{"type": "message", "content": [{"type": "output_text"}]}]}),
    ],
)
def test_a_bad_field_is_named(name, value):
    with pytest.raises(InvalidRow, match=name):
        read(**{name: value})


def test_identity_may_be_spelled_either_way_and_null_means_absent():
    rollout = read(_ng_group_id=2**100, group_id=str(2**100), _ng_group_attempt=None, group_size=2.0, rollout_index=0)
    assert (rollout.group_id, rollout.group_attempt, rollout.group_size) == (str(2**100), 0, 2)


def test_one_prompt_has_one_fingerprint_in_every_spelling():
    spellings = [
        "Hi",
        [{"role": "user", "content": "Hi"}],
        [{"content": "Hi", "type": "message", "role": "user", "x": None}],
    ]
    fingerprints = {with_input(given).prompt_fingerprint for given in spellings}
    assert fingerprints == {read_rollout(plain("g", ["a"], prompt="Hi")[0], LIMITS).prompt_fingerprint}


def test_tool_calls_and_images_are_part_of_the_prompt_but_not_shown_to_the_judge():
    def prompt(image, arguments):
        parts = [{"type": "input_text", "text": "Look"}, {"type": "input_image", "image_url": image}]
        return with_input([{"role": "user", "content": parts}, {"type": "function_call", "arguments": arguments}])

    assert len({prompt(*given).prompt_fingerprint for given in ("aa", "ab", "ba")}) == 3
    assert prompt("a", "a").prompt.conversation == [{"role": "user", "content": "Look"}]


def test_the_answer_is_the_output_text_and_only_the_length_of_the_reasoning_is_kept():
    output = [
        {"type": "reasoning", "summary": [{"text": " think"}, {"text": "ing "}]},
        {
            "type": "message",
            "content": [{"type": "output_text", "text": "A\ud83d"}, {"type": "refusal", "refusal": "x"}],
        },
        {"type": "function_call", "arguments": "{}"},
        {"type": "message", "role": "user", "content": "Go on."},
        {"type": "message", "content": [{"type": "output_text", "text": "B"}]},
    ]
    assert read(response={"output": output}).answer == Answer("A?B", len("thinking"))


def test_fixed_baseline_mode_asks_for_the_baseline():
    limits = RowLimits(4, 256, needs_baseline=True)
    with pytest.raises(InvalidRow, match="baseline_response"):
        read_rollout(row("g", 0), limits)
    params = {"input": "Hi", "metadata": {"baseline_response": "base"}}
    assert read_rollout(row("g", 0, extra={"responses_create_params": params}), limits).prompt.baseline == "base"


def test_a_derived_id_follows_the_task_and_the_prompt():
    tasks = [{"_ng_task_index": 0}, {"_ng_task_index": 1}, {"prompt_id": "0"}, {"prompt_id": "1"}, {}]
    rows = [row(None, index, prompt=prompt, extra=task) for task in tasks for prompt in "ab" for index in (0, 1)]
    assert len({read_rollout(one, LIMITS).group_id for one in rows}) == 10


def test_fingerprints_and_derived_ids_are_stored_format_and_never_change():
    response = {"output": [], "log_probs": [-1e-05, -0.5, float("-inf")], "ids": [7, 2**40], "text": "é"}
    usual = read_rollout(row(None, 0, extra={"response": response, "_ng_task_index": 3}), LIMITS)
    odd = read_rollout(row(None, 0, extra={"response": response | {"text": "\ud83d"}, "prompt_id": "p"}), LIMITS)
    assert (usual.group_id, usual.fingerprint) == (
        "task-3-040c89c23a81097478aed4ccecbb2c0d",
        "dc7ec00be0145955345bf5109292b717",
    )
    assert (odd.group_id, odd.fingerprint) == (
        "prompt-4b5fd91eeee6a1475de47d364195bf79",
        "9c4f2e159de7e99d43d03f2a8af1f1d0",
    )
