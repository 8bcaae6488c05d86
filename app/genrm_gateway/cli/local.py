"""A real `serve` in a child process on loopback, for the subcommands that bring their own gateway."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import httpx

from genrm_gateway.cli.main import main
from genrm_gateway.errors import CannotStart

_STOP_TIMEOUT_S = 30


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def local_gateway(
    settings: Mapping[str, Any], flags: Sequence[str] = (), *, port: int | None = None, inherit: bool = True
) -> Iterator[str]:
    """Gives its URL. `settings` travel as GENRM_* variables, which `ps` does not show; `inherit` keeps the user's."""
    port = port or free_port()
    environment = {name: value for name, value in os.environ.items() if inherit or not name.startswith("GENRM_")}
    for name, value in settings.items():
        environment[f"GENRM_{name.upper()}"] = json.dumps(value) if isinstance(value, list | dict) else str(value)
    command = [sys.executable, "-P", "-m", __name__, "serve", "--host", "127.0.0.1", "--port", str(port), *flags]
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        raise CannotStart(f"Port {port} is in use. Choose another.")
    # Its own session keeps Ctrl-C from it: with ours, that would be two signals, and the second cuts its stop short.
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as child:
        try:
            url = f"http://127.0.0.1:{port}"
            _until_it_answers(child, url)
            yield url
        finally:
            child.terminate()
            try:
                child.wait(_STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                child.kill()


def _until_it_answers(child: subprocess.Popen[bytes], url: str) -> None:
    with httpx.Client(trust_env=False) as client:
        while child.poll() is None:
            with contextlib.suppress(httpx.HTTPError):
                client.get(f"{url}/health")
                return
            time.sleep(0.05)
    raise CannotStart("The gateway did not start. The line above says why.")


def _stop_with_parent() -> None:
    """The pipe on standard input closes however the parent ends, so a `kill -9` leaves no gateway calling the judge."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, name="parent-watch", daemon=True).start()
    sys.exit(main())
