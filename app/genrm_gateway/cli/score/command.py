"""What `score` and `evaluate` share: their arguments, the choice of a gateway, and how a run ends."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from genrm_gateway.cli.remote import default_url
from genrm_gateway.cli.score.gateway import ChosenGateway, running_gateway
from genrm_gateway.cli.score.progress import say
from genrm_gateway.cli.score.rows import MAX_PROBLEMS, BadLines
from genrm_gateway.errors import CannotStart

_PROBLEMS_SHOWN = 20


def add_shared_arguments(parser: argparse.ArgumentParser, rows: str) -> None:
    parser.add_argument(
        "file", metavar="FILE", help=f"{rows}, as JSON Lines, a JSON array, gzip or Parquet; - is stdin"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--url", help=f"a running gateway (default: {default_url()}); its API key is read from GENRM_API_KEY"
    )
    where.add_argument(
        "--judge-url",
        dest="judge_urls",
        action="append",
        metavar="URL",
        help="start a gateway for this judge; repeat it for each replica",
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="start a gateway with this YAML file of settings")
    parser.add_argument("--data-dir", metavar="DIR", help="where a gateway that this starts keeps its rewards")
    parser.add_argument(
        "--prefix", default="", metavar="TEXT", help="put this before the name of each field that is set"
    )


def choose_gateway(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[ChosenGateway]:
    """The arguments and settings are checked now. Nothing is started or asked until the result is entered."""
    if arguments.url is not None:
        if arguments.config or arguments.data_dir:
            flag = "--config" if arguments.config else "--data-dir"
            raise CannotStart(f"A running gateway has its own settings. Pass --url or {flag}, and not both.")
        return running_gateway(arguments.url)
    if arguments.judge_urls or arguments.config or arguments.data_dir or os.environ.get("GENRM_JUDGE_URLS"):
        from genrm_gateway.cli.score.own_gateway import own_gateway  # the server's libraries are slow to load

        return own_gateway(arguments.config, {"judge_urls": arguments.judge_urls, "data_dir": arguments.data_dir})
    return running_gateway(default_url())


def run_on_file(command: Callable[[argparse.Namespace], int], arguments: argparse.Namespace) -> int:
    _stop_on_sigterm_as_on_ctrl_c()
    try:
        return command(arguments)
    except BadLines as error:
        for place, problem in error.problems[:_PROBLEMS_SHOWN]:
            say(f"{'standard input' if arguments.file == '-' else arguments.file}, {place}: {problem}")
        count = len(error.problems)
        more = f" Only the first {_PROBLEMS_SHOWN} are shown." if count > _PROBLEMS_SHOWN else ""
        raise CannotStart(
            f"Nothing was scored. Problems: {count}{' or more' * (count == MAX_PROBLEMS)}.{more}"
        ) from None
    except BrokenPipeError:
        with contextlib.suppress(OSError):  # or Python would complain as it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _stop_on_sigterm_as_on_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts its background jobs with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
