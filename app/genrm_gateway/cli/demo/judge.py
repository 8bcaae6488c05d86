"""The demo's simulated judge. It reads nothing: it looks an answer up, or hashes it, and obeys the cues below."""

import contextlib
import json
import random
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODEL = "simulated-judge"

SLOW = "[the judge takes its time]"
BABBLE = "[the judge gives no verdict]"
REFUSE_ONCE = "[the judge refuses once]"
ALL_ALIKE = "[the judge sees no difference]"

KNOWN_SCORES = {
    "17 x 24 = 340 + 68 = 408.": 5,
    "408": 4,
    "About 400.": 2,
    "398": 1,
    "Canberra.": 5,
    "Canberra, I think.": 4,
    "Sydney, or Canberra.": 2,
    "Sydney.": 1,
    "7": 5,
    "9": 1,
}

_refused: deque[str] = deque(maxlen=1024)  # shared by the replicas, since a retry may go to either


@contextlib.contextmanager
def simulated_judge() -> Iterator[str]:
    """Gives the URL of one replica."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), name="simulated-judge", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _reply(first: str, second: str) -> tuple[HTTPStatus, dict[str, Any]]:
    if SLOW in first and SLOW in second:
        time.sleep(random.uniform(1, 5))
    if REFUSE_ONCE in first and first not in _refused:
        _refused.append(first)
        return HTTPStatus.BAD_REQUEST, {"error": "The simulated judge refuses this once. A retry will pass."}
    text = "Both have their merits." if BABBLE in first + second else json.dumps(_verdict(first, second))
    return HTTPStatus.OK, {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": text}}]}


def _verdict(first: str, second: str) -> dict[str, float]:
    score_1, score_2 = _score(first), _score(second)
    lead = score_1 - score_2 or (1 if _hash(first + second) % 2 else -1)
    ranking = max(4 - lead, 1) if lead > 0 else min(3 - lead, 6)
    return {"score_1": score_1, "score_2": score_2, "ranking": ranking}


def _score(answer: str) -> int:
    return 3 if ALL_ALIKE in answer else KNOWN_SCORES.get(answer, 1 + _hash(answer) % 5)


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):  # the gateway cuts off a cancelled call
            super().handle()

    def do_GET(self) -> None:
        self._send(HTTPStatus.OK, {"data": [{"id": MODEL}]})

    def do_POST(self) -> None:
        *_, first, second = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self._send(*_reply(first["content"], second["content"]))

    def log_message(self, *_: Any) -> None:
        pass

    def _send(self, status: HTTPStatus, body: dict[str, Any]) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
