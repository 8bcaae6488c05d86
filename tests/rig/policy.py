"""A scripted policy for the real trainers, and the rewards that its rollouts must get.

It speaks SGLang's /generate and vLLM's /v1/completions. Its tokens are bytes, plus ADDED_TOKENS, as in the tokenizer
that `chat_tokenizer.py` writes.
"""

import contextlib
import itertools
import json
import re
import statistics
from collections import defaultdict

import pytest
from aiohttp import web

from tests.rig.judge import verdict

END = "<|im_end|>"
ADDED_TOKENS = ["<|endoftext|>", "<|im_start|>", END, "<think>", "</think>"]
MAX_TOKENS = 200
GROUP_SIZE = 4


def _call(number):
    return f'<tool_call>\n{{"name": "double", "arguments": {{"number": {number}}}}}\n</tool_call>'


# The first turns of each question's rollouts. After a tool's result the policy says "Done."
ANSWERS = {
    "Name a prime.": ["<think>private</think>Seven.", "Eleven.", "Write `</think>` to stop.", "Two."],
    "Name a colour.": ["Red.", "Unjudgeable colour.", "Green.", "Blue."],
    "Name a river.": [f"Unjudgeable river {number}." for number in range(4)],
    "Name a tree.": ["Oak.", "Elm.", "Ash" * MAX_TOKENS, "Yew."],
    "Double a number.": [_call(number) for number in range(21, 25)],
}
PRIME, ONE_UNJUDGEABLE, ALL_UNJUDGEABLE, ONE_CUT_OFF, USES_TOOL = ANSWERS
JUDGE_SCRIPT = {"when": {text: "no verdict" for texts in ANSWERS.values() for text in texts if "Unjudgeable" in text}}
GATEWAY_SETTINGS = {"truncated_score": 1, "profiles": {"strict": {"use_principle": True, "use_reference": True}}}
STRICT_COLUMNS = {"judge_profile": "strict", "principle": "Prefer odd primes."}
REFERENCE = "Any of 3, 5 and 7."


def encode(text):
    pieces = re.split(f"({'|'.join(map(re.escape, ADDED_TOKENS))})", text)
    ids = ([256 + ADDED_TOKENS.index(piece)] if piece in ADDED_TOKENS else piece.encode() for piece in pieces)
    return list(itertools.chain.from_iterable(ids))


def decode(ids):
    return b"".join(bytes([token]) if token < 256 else ADDED_TOKENS[token - 256].encode() for token in ids).decode()


class Policy:
    def __init__(self):
        self.turns = {question: itertools.cycle(answers) for question, answers in ANSWERS.items()}

    def reply(self, prompt_ids):
        prompt = decode(prompt_ids)
        question = next(question for question in ANSWERS if question in prompt)
        text = "Done." if "<tool_response>" in prompt else next(self.turns[question])
        return encode(text + END)[:MAX_TOKENS]

    async def sglang(self, request):
        ids = self.reply((await request.json())["input_ids"])
        ending = {"type": "stop" if decode(ids).endswith(END) else "length"}
        details = {"finish_reason": ending, "output_token_logprobs": [[-0.5, token, None] for token in ids]}
        return web.json_response({"text": decode(ids), "output_ids": ids, "meta_info": details})

    async def vllm(self, request):
        ids = self.reply((await request.json())["prompt"])
        return web.json_response({"choices": [{"token_ids": ids, "logprobs": {"token_logprobs": [-0.5] * len(ids)}}]})

    async def workers(self, _):
        return web.json_response({"workers": []})


@contextlib.asynccontextmanager
async def serve():
    """Yields its URL."""
    policy, app = Policy(), web.Application()
    app.router.add_post("/generate", policy.sglang)
    app.router.add_post("/v1/completions", policy.vllm)
    app.router.add_get("/workers", policy.workers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def judged_text(question, output, parses_calls):
    """What the judge must be shown of a rollout. `output` is any text that holds its first turn."""
    if question != USES_TOOL:
        [answer] = [text for text in ANSWERS[question] if text.removeprefix("<think>private</think>")[:20] in output]
        return answer.removeprefix("<think>private</think>")[:MAX_TOKENS]
    number = int(re.search(r"number\W+(\d+)", output)[1])
    if parses_calls:
        steps = [f"[[tool call 1: double]]\n{json.dumps({'number': number})}", f"[[tool result 1]]\n{2 * number}"]
    else:
        result = f"<tool_response>\n{2 * number}\n</tool_response>"
        steps = [f"[[assistant turn]]\n{_call(number)}", f"[[tool result]]\n{result}"]
    return "\n\n".join([*steps, "[[assistant turn]]\nDone."])


def gateway_rewards(texts):
    """The ring's rewards under JUDGE_SCRIPT and GATEWAY_SETTINGS. None where the judge gives no verdict."""
    scores = defaultdict(list)
    for i, j in itertools.pairwise([*range(len(texts)), 0]):
        if "Unjudgeable" not in texts[i] + texts[j]:
            score_i, score_j, ranking = verdict(texts[i], texts[j])
            lean = 3.5 - ranking if score_i == score_j else 0
            scores[i].append(score_i + lean)
            scores[j].append(score_j - lean)
    rewards = [statistics.fmean(scores[slot]) if scores[slot] else None for slot in range(len(texts))]
    if cut_off := [slot for slot, text in enumerate(texts) if text.startswith("AshAsh")]:
        [slot] = cut_off
        rewards[slot] = min(1, *rewards[:slot], *rewards[slot + 1 :])
    return rewards


def check_group(group, *, failed=3.0, parses_calls=False):
    """`group` has a `question`, and by slot `outputs`, `rewards` and, if the trainer tells it, `unscored`."""
    given = gateway_rewards([judged_text(group["question"], output, parses_calls) for output in group["outputs"]])
    scored = [reward for reward in given if reward is not None]
    neutral = statistics.fmean(scored) if scored else failed
    assert group["rewards"] == pytest.approx([neutral if reward is None else reward for reward in given]), group
    if "unscored" in group:
        assert group["unscored"] == [reward is None for reward in given], group


def check_what_the_judge_saw(requests):
    """The principle and reference only where the profile applies, the tools where there are any, and no more."""
    for request in requests:
        shown = str(request["messages"])
        assert (STRICT_COLUMNS["principle"] in shown) == (REFERENCE in shown) == (PRIME in shown), shown
        assert "Twice a number" in shown or USES_TOOL not in shown, shown
        assert "private" not in shown and "<|im_" not in shown, shown
    assert all(any(question in str(request["messages"]) for request in requests) for question in ANSWERS)
