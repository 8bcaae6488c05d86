import pytest

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.rollouts.reasoning import split_reasoning
from tests.rig.rows import said, thought
from tests.rollouts.reading import answer, read

INLINE = "<think>abc</think>Seven."


@pytest.mark.parametrize(
    ("message", "text", "reasoning"),
    [
        (" \n<think>a</think>\n\nSeven.", "Seven.", "a"),
        ("<think>a `</think>` b</think>c", "` b</think>c", "a `"),
        ("<think>cut off", "", "cut off"),
        ("a\n</think>\nSeven.", "Seven.", "a\n"),
        ("a </think>", "", "a "),
        ("I'll guess.</think>It's seven.", "It's seven.", "I'll guess."),
        ('Say "7"</think>"7"', '"7"', 'Say "7"'),
        ('It is 5" long.</think>About 5".', 'About 5".', 'It is 5" long.'),
        ("Use `a`.</think>Use `b`.", "Use `b`.", "Use `a`."),
        ("```\nx\n```</think>```\ny\n```", "```\ny\n```", "```\nx\n```"),
        ("Put it in ``` fences.\n</think>\n```\ny\n```", "```\ny\n```", "Put it in ``` fences.\n"),
        ("End with `</think>`.\n</think>Seven.", "Seven.", "End with `</think>`.\n"),
    ],
)
def test_reasoning_ends_at_the_closing_tag(message, text, reasoning):
    assert split_reasoning(message) == (text, reasoning)


@pytest.mark.parametrize(
    "message",
    [
        "The </think> tag ends it. ",
        "Split at `</think>`.",
        "Split at ``a`</think>``.",
        "```xml\n</think>\n```",
        "~~~\n</think>\n~~~",
        "````\n```\n</think>\n```\n````",
        "Cut off:\n```\n</think>\n",
        'It prints "done</think>" and stops.',
        "It prints 'it's done</think>'.",
        "It prints \u201c</think>\u201d.",
        're.split(r"</think>", reply)',
        "It writes <think>a</think>b.",
        "It opens with <think>",
    ],
)
def test_an_answer_about_tags_is_whole(message):
    assert split_reasoning(message) == (message, None)


@pytest.mark.parametrize(
    "fields",
    [
        {"response": INLINE},
        {"response": "Seven.", "reasoning": " abc "},
        {"response": [{"role": "assistant", "content": "Seven."}], "reasoning": "abc"},
        {"response": [{"role": "assistant", "content": INLINE, "reasoning_content": None}]},
        {"response": [{"role": "assistant", "content": "Seven.", "thinking": "abc"}]},
        {"response": [said("<think>abc</think>"), said("Seven.")]},
        {"response": [{"content": [{"type": "thinking", "thinking": "abc"}, {"type": "text", "text": "Seven."}]}]},
        {"response": {"output": [said("Seven."), thought("abc") | {"content": [{"text": "longer"}]}]}},
        {"response": {"output": [thought("") | {"content": [{"text": "abc"}]}, said("Seven.")]}},
    ],
)
def test_reasoning_is_measured_and_not_shown_wherever_it_stands(fields):
    assert read(fields).answer == Answer("Seven.", 3)


def test_a_response_that_a_server_has_split_is_not_split_again():
    assert read({"response": INLINE, "reasoning": ""}).answer == Answer(INLINE)
    assert answer({"type": "reasoning", "summary": []}, said(INLINE)) == Answer(INLINE)
    assert answer(said(INLINE) | {"reasoning_content": ""}) == Answer(INLINE)


def test_splitting_can_be_turned_off():
    assert answer(said(INLINE), split_reasoning=False) == Answer(INLINE)
    assert answer(said(INLINE), said("b"), split_reasoning=False).reasoning_length == 0


def test_each_assistant_message_is_split_and_no_other():
    read = answer(said(INLINE), said(INLINE, "user"), said(INLINE))
    assert (read.text.count("abc"), read.reasoning_length) == (1, 6)
