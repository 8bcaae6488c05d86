"""`genrm-gateway demo`: the real gateway and store, with a simulated judge. `serve` never uses that judge."""

import argparse
import contextlib
import json
import shlex
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console

from genrm_gateway.cli.demo.judge import simulated_judge
from genrm_gateway.cli.demo.tour import play_tour
from genrm_gateway.cli.demo.traffic import feed_for_ever
from genrm_gateway.cli.demo.trainer import Trainer, plain_rows
from genrm_gateway.cli.local import free_port, local_gateway
from genrm_gateway.cli.logs import printable
from genrm_gateway.errors import CannotStart, GatewayError
from genrm_gateway.store.embedded import embedded_store

_USUAL_PORT = 8400
_REACHED_ON_LOOPBACK = ("127.0.0.1", "localhost", "0.0.0.0")
_SETTINGS = {
    "namespace": "demo",
    "num_rollouts_per_prompt": 4,
    "judge_max_concurrency": 64,
    "cohort_collection_timeout_s": 120,
    "cohort_result_ttl_s": 600,  # this bounds what the steady traffic leaves in the store
    "keep_texts_mb": 16,
    "profiles": {
        "tools": {"group_answer_length_penalty_coeff": 0.3},
        "safety": {"use_principle": True, "default_principle": "Help with the need, and not with the harm."},
    },
    "log_level": "error",  # the staged failures would scroll the curl lines away
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", action="store_true", help="stay up, with steady traffic for the status page")
    parser.add_argument("--host", default="127.0.0.1", help="127.0.0.1 (the default), or 0.0.0.0 in a container")
    parser.add_argument("--port", type=int, help=f"default: {_USUAL_PORT} with --keep if it is free, else any free one")


def run(arguments: argparse.Namespace) -> int:
    console = Console(markup=False, highlight=False, emoji=False)
    host, port = _address(arguments)
    console.print("genrm-gateway demo", style="bold")
    console.print("The gateway and store are real. The judge is simulated: its scores are made up.")
    try:
        with _running(host, port) as url, httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            play_tour(Trainer(client), console)
            if arguments.keep:
                with contextlib.suppress(KeyboardInterrupt):
                    console.print(_things_to_try(url, host), soft_wrap=True)
                    feed_for_ever(Trainer(client))
    except httpx.HTTPError as error:
        raise GatewayError(f"The demo's gateway stopped answering ({type(error).__name__}). Run it again.") from None
    console.print("\nStopped and cleaned up. With a real judge: genrm-gateway serve --judge-url URL", soft_wrap=True)
    if not arguments.keep:
        console.print("To try it by hand and see the status page: genrm-gateway demo --keep", soft_wrap=True)
    return 0


def _address(arguments: argparse.Namespace) -> tuple[str, int]:
    host, port = arguments.host, arguments.port
    if host not in _REACHED_ON_LOOPBACK:
        raise CannotStart(f"The demo cannot listen on {printable(host)}. Use --host 127.0.0.1 or --host 0.0.0.0.")
    if port is not None and not 1 <= port <= 65535:
        raise CannotStart("--port must be from 1 to 65535.")
    if port is None and arguments.keep:
        with contextlib.suppress(OSError), socket.create_server((host, _USUAL_PORT)):
            port = _USUAL_PORT
    return host, port or free_port()


@contextlib.contextmanager
def _running(host: str, port: int) -> Iterator[str]:
    _on_stop_signals(_interrupt_once)
    with (
        tempfile.TemporaryDirectory(prefix="genrm-demo-") as folder,
        embedded_store(Path(folder)),  # its last user stops it, so it goes even if `serve` is killed
        simulated_judge() as first,
        simulated_judge() as second,
    ):
        settings = _SETTINGS | {"data_dir": folder, "judge_urls": [first, second]}
        with local_gateway(settings, ["--host", host], port=port, inherit=False) as url:
            try:
                yield url
            finally:
                _on_stop_signals(lambda *_: None)


def _on_stop_signals(handler: Callable[..., Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
            signal.signal(number, handler)


def _interrupt_once(*_: object) -> None:
    _on_stop_signals(lambda *_: None)  # a second Ctrl-C must not cut the cleaning up short
    raise KeyboardInterrupt


def _things_to_try(url: str, host: str) -> str:
    rows = shlex.quote(json.dumps({"rows": plain_rows("mine", "Name a prime.", ["7", "9"])}))
    lines = [
        f"\nStill running, with made-up traffic. The status page is at {url}/ui",
        f"What the judge saw and said of the tool-using group: {url}/ui#group=fix-the-test",
        "\nSend a group of two, read its rewards, and see what the rest is waiting for:\n",
        f"curl -s {url}/v1/rollouts -H 'content-type: application/json' -d {rows}",
        f"curl -s '{url}/v1/cohorts/mine/0?wait=10'",
        f"genrm-gateway status --url {url}",
        "\nCtrl-C stops it.",
    ]
    if host == "0.0.0.0":
        lines.append("It listens on every address and has no API key, so keep its port private.")
    return "\n".join(lines)
