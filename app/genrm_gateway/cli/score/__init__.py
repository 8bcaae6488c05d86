"""`genrm-gateway score`: a JSON Lines file in, the same rows with their rewards out."""

import argparse
import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path

from genrm_gateway.cli.remote import default_url
from genrm_gateway.cli.score.gateway import ChosenGateway, running_gateway
from genrm_gateway.cli.score.grouping import doubts, gather_cohorts
from genrm_gateway.cli.score.judging import judge_cohorts
from genrm_gateway.cli.score.output import open_output, with_score
from genrm_gateway.cli.score.report import Report, say
from genrm_gateway.cli.score.rows import BadLines, read_rows
from genrm_gateway.cli.score.source import open_source
from genrm_gateway.errors import CannotStart

_PROBLEMS_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="Gym's rollouts, or rows of prompt and response; - is stdin")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--url", help=f"a running gateway (default: {default_url()}); its API key is read from GENRM_API_KEY"
    )
    where.add_argument(
        "--judge-url",
        dest="judge_urls",
        action="append",
        metavar="URL",
        help="start a gateway for this judge, ending in /v1; repeat it for each replica",
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="start a gateway with this YAML file of settings")
    parser.add_argument("--group-size", type=int, metavar="N", help="the size of a group whose rows give none")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="where to write (default: stdout)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.group_size is not None and arguments.group_size < 1:
        raise CannotStart("--group-size must be 1 or more.")
    _stop_on_sigterm_as_on_ctrl_c()
    try:
        return _score(arguments)
    except BadLines as error:
        for number, problem in error.problems[:_PROBLEMS_SHOWN]:
            say(f"{_name(arguments.file)}, line {number}: {problem}")
        more = f" Only the first {_PROBLEMS_SHOWN} are shown." if len(error.problems) > _PROBLEMS_SHOWN else ""
        raise CannotStart(f"Nothing was scored. Problems: {len(error.problems)}.{more}") from None
    except BrokenPipeError:
        with contextlib.suppress(OSError):  # or Python would complain as it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _score(arguments: argparse.Namespace) -> int:
    connection = _choose_gateway(arguments.url, arguments.judge_urls, arguments.config)
    with open_source(arguments.file) as source, open_output(arguments.output, source) as write:
        rows = read_rows(source)
        if not rows:
            raise CannotStart(f"There are no rows in {_name(arguments.file)}. Give one JSON object a line.")
        cohorts = gather_cohorts(rows, arguments.group_size)
        with connection as gateway:
            gateway.check_limits(cohorts)
            for doubt in doubts(cohorts):
                say(doubt)
            with Report(cohorts) as report:
                asyncio.run(judge_cohorts(gateway, source, cohorts, report))
        write(with_score(source.read(row.place), report.scores[row.line]) for row in rows)
    return 0 if report.sum_up() else 1


def _choose_gateway(
    url: str | None, judge_urls: list[str] | None, config: Path | None
) -> contextlib.AbstractContextManager[ChosenGateway]:
    if url is not None:
        if config:
            raise CannotStart("A running gateway has its own settings. Pass --url or --config, and not both.")
        return running_gateway(url)
    if judge_urls or config or os.environ.get("GENRM_JUDGE_URLS"):
        from genrm_gateway.cli.score.own_gateway import own_gateway  # the server's libraries are slow to load

        return own_gateway(judge_urls, config)
    return running_gateway(default_url())


def _stop_on_sigterm_as_on_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts its background jobs with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


def _name(file: str) -> str:
    return "standard input" if file == "-" else file
