"""A scripted judge: `python -m tests.rig.judge PORT`.

Its verdict depends on the two texts alone, so every reward has one right value. It speaks the `genrm` and `gym` APIs;
for `chat`, script its replies. POST /control resets it with the options of `Script`; GET /control tells what it saw.
"""

import asyncio
import contextlib
import hashlib
import json
import sys
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field

from aiohttp import web

OVERFLOW = "This model's maximum context length is 4096 tokens. However, your request has 9000 input tokens."


def verdict(first, second):
    def digest(text):
        return zlib.crc32(text.encode(errors="replace"))

    return 1 + digest(first) % 5, 1 + digest(second) % 5, 1 + digest(f"{first}|{second}") % 6


def pair_key(first, second):
    return hashlib.sha1(f"{first}|{second}".encode(errors="replace")).hexdigest()[:16]


def verdict_text(score_1, score_2, ranking):
    return json.dumps({"score_1": score_1, "score_2": score_2, "ranking": ranking})


def ring_rewards(texts):
    """The rewards that this judge yields under the default settings."""
    totals = [0.0] * len(texts)
    for i, text in enumerate(texts):
        j = (i + 1) % len(texts)
        score_i, score_j, ranking = verdict(text, texts[j])
        lean = 3.5 - ranking if score_i == score_j else 0
        totals[i] += score_i + lean
        totals[j] += score_j - lean
    return [total / 2 for total in totals]


@dataclass
class Script:
    """A reply is the text to answer with, an HTTP status (400 is an overflow), or {"status", "body", "headers"}."""

    script: list = field(default_factory=list)  # replies to the first calls
    always: object = None  # the reply after those
    when: dict = field(default_factory=dict)  # replies by answer text, or by "first|second"
    cut_off: bool = False  # say that the token limit ended each reply
    hold: bool = False  # keep calls open until POST /release
    answer_before_hold: int = 0
    delay_s: float = 0
    slots: int = 0  # how many calls it works on at once
    model: str = "judge"


class Judge:
    def __init__(self):
        self.released = asyncio.Event()
        self.in_flight = 0
        self.reset(Script())

    def reset(self, script):
        self.released.set()
        self.released = asyncio.Event()
        self.script = script
        self.slots = asyncio.Semaphore(script.slots) if script.slots else contextlib.nullcontext()
        self.calls = self.peak = 0
        self.requests = []
        self.pairs = Counter()
        self.answered_at = {}

    async def control(self, request):
        if request.method == "POST":
            self.reset(Script(**await request.json()))
        counts = {"calls": self.calls, "in_flight": self.in_flight, "peak": self.peak}
        return web.json_response(counts | {"repeated": self.calls - len(self.pairs), "requests": self.requests})

    async def every_pair(self, _):
        return web.json_response({"asked": self.pairs, "answered_at": self.answered_at})

    async def release(self, _):
        self.released.set()
        return web.json_response({})

    async def models(self, _):
        return web.json_response({"object": "list", "data": [{"id": self.script.model, "object": "model"}]})

    async def judge(self, request):
        body, script = json.loads(await request.read()), self.script
        chat = "messages" in body
        texts = {message["role"]: message["content"] for message in body["messages"]} if chat else body["metadata"]
        first, second = texts.get("response_1", ""), texts.get("response_2", "")
        self.calls += 1
        self.pairs[pair := pair_key(first, second)] += 1
        if len(self.requests) < 64:
            seen = {"pair": [first, second], "at": time.time(), "authorization": request.headers.get("authorization")}
            self.requests.append(body | seen)
        await self._work(script)
        self.answered_at[pair] = time.time()
        reply = script.script.pop(0) if script.script else script.always
        for key in (first, second, f"{first}|{second}"):
            reply = script.when.get(key, reply)
        if isinstance(reply, int):
            reply = {"status": reply, "body": json.dumps({"error": {"message": OVERFLOW if reply == 400 else "No."}})}
        if isinstance(reply, dict):
            return web.Response(status=reply["status"], text=reply.get("body", ""), headers=reply.get("headers"))
        text = verdict_text(*verdict(first, second)) if reply is None else reply
        return web.json_response((_completion if chat else _response)(text, script.cut_off))

    async def _work(self, script):
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            if script.hold and self.calls > script.answer_before_hold:
                await self.released.wait()
            async with self.slots:
                await asyncio.sleep(script.delay_s)
        finally:
            self.in_flight -= 1


def _completion(text, cut_off):
    choice = {"finish_reason": "length" if cut_off else "stop", "message": {"role": "assistant", "content": text}}
    header = {"id": "chatcmpl", "object": "chat.completion", "created": 0, "model": "judge"}
    usage = {"prompt_tokens": 50, "completion_tokens": 20, "total_tokens": 70}
    return header | {"choices": [choice | {"index": 0}], "usage": usage}


def _response(text, cut_off):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    status = "incomplete" if cut_off else "completed"
    return {"status": status, "output": [message], "usage": {"input_tokens": 50, "output_tokens": 20}}


async def build():
    judge = Judge()
    app = web.Application(client_max_size=2**28)
    app.add_routes(
        [
            web.post("/v1/responses", judge.judge),
            web.post("/v1/chat/completions", judge.judge),
            web.get("/v1/models", judge.models),
            web.get("/health", judge.models),
            web.route("*", "/control", judge.control),
            web.get("/pairs", judge.every_pair),
            web.post("/release", judge.release),
        ]
    )
    return app


if __name__ == "__main__":
    options = {"print": None, "access_log": None, "backlog": 8192, "handler_cancellation": True}
    web.run_app(build(), host="127.0.0.1", port=int(sys.argv[1]), shutdown_timeout=0.1, **options)
