"""`genrm-gateway evaluate`: how often a judge and its settings prefer the answer that a label prefers."""

import argparse
import asyncio
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence

from genrm_gateway.cli.evaluate.figures import figures
from genrm_gateway.cli.evaluate.judging import Outcome, judge_pair
from genrm_gateway.cli.evaluate.pairs import Pair, check_usable, read_pair, rows_of
from genrm_gateway.cli.evaluate.table import draw
from genrm_gateway.cli.score.command import add_shared_arguments, choose_gateway, run_on_file
from genrm_gateway.cli.score.gateway import ChosenGateway, RemoteProfile
from genrm_gateway.cli.score.judging import Judging, judge_all
from genrm_gateway.cli.score.output import open_output, warn_of_overwriting, with_fields
from genrm_gateway.cli.score.progress import Progress
from genrm_gateway.cli.score.rows import read_each
from genrm_gateway.cli.score.shapes import Columns, read_columns
from genrm_gateway.cli.score.source import Place, Source, open_source
from genrm_gateway.errors import CannotStart

_TOP_LEVEL = "default"
_FIELDS = ("chosen_reward", "rejected_reward", "sent_profile", "sent_group_ids")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, "rows of prompt, chosen and rejected")
    parser.add_argument(
        "--profile",
        dest="profiles",
        action="append",
        default=[],
        metavar="NAME",
        help=f"judge every pair under this profile ({_TOP_LEVEL} is the top level); repeat it to compare several",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, and not a table")
    parser.add_argument("-o", "--output", metavar="OUT", help="write the pairs that the judge got wrong or tied")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output in ("-", "/dev/stdout"):
        raise CannotStart("The figures go to standard output. Pass a file to -o.")
    return run_on_file(_evaluate, arguments)


def _evaluate(arguments: argparse.Namespace) -> int:
    connection = choose_gateway(arguments)
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_source(arguments.file))
        write = stack.enter_context(open_output(arguments.output, source)) if arguments.output else None
        with connection as gateway:
            runs = _read_runs(source, gateway, arguments.profiles)
            gateway = gateway.once_models_are_known({pair.profile for pairs in runs.values() for pair in pairs})
            outcomes = asyncio.run(_judge(gateway, source, [pair for pairs in runs.values() for pair in pairs]))
        reports = {name: figures([outcomes[pair] for pair in pairs]) for name, pairs in runs.items()}
        if write:
            write(_wrong_pairs(source, list(outcomes.values()), arguments.prefix))
    as_json = {"profiles": reports} if len(reports) > 1 else next(iter(reports.values()))
    print(json.dumps(as_json, indent=2) + "\n" if arguments.json else draw(reports), end="", flush=True)
    return 1 if any(report["unscored"] for report in reports.values()) else 0


def _read_runs(source: Source, gateway: ChosenGateway, names: Sequence[str]) -> dict[str, list[Pair]]:
    """The file's pairs, once for each profile that was named. With none named, each row takes its own profile."""
    if not gateway.reports_rules:
        raise CannotStart("This gateway is too old for evaluate. Upgrade it, or pass --judge-url to start another.")
    profiles = {name: _named_profile(gateway, name) for name in names}

    def read(place: Place, columns: Columns) -> list[Pair]:
        chosen = profiles.values() or [gateway.profile_of(columns)]
        return [read_pair(place, columns, profile, gateway) for profile in chosen]

    pairs = read_each(source, read)
    return {name: pairs[start :: len(profiles) or 1] for start, name in enumerate(profiles or [_TOP_LEVEL])}


def _named_profile(gateway: ChosenGateway, name: str) -> RemoteProfile:
    if name not in gateway.profiles and name != _TOP_LEVEL:
        raise CannotStart(
            f"The gateway has no profile {name!r}. {gateway.profile_list()} {_TOP_LEVEL} is the top level."
        )
    profile = gateway.profiles.get(name, gateway.profiles[None])
    check_usable(profile)
    return profile


async def _judge(gateway: ChosenGateway, source: Source, pairs: Sequence[Pair]) -> Mapping[Pair, Outcome]:
    outcomes: dict[Pair, Outcome] = {}

    async def judge(judging: Judging, pair: Pair) -> None:
        rows = rows_of(read_columns(source.read(pair.place)))
        outcome = outcomes[pair] = await judge_pair(judging, gateway.profiles[pair.profile], pair, rows)
        if not outcome.rewards:
            under = f" under {pair.profile}" if pair.profile else ""
            progress.explain_failure(
                f"Unscored: {pair.place}{under} (sent as {outcome.group_ids[-1]}): {outcome.reason}"
            )
        progress.advance(1)

    with Progress("Judging", len(pairs), "pairs") as progress:
        await judge_all(gateway, [[pair for pair in pairs if pair.profile == name] for name in gateway.profiles], judge)
    return {pair: outcomes[pair] for pair in pairs}


def _wrong_pairs(source: Source, outcomes: Sequence[Outcome], prefix: str) -> Iterator[bytes]:
    wrong = sorted((each for each in outcomes if each.rewards and each.credit < 1), key=lambda each: each.pair.place)
    warn_of_overwriting(source, ((outcome.pair.place, _FIELDS) for outcome in wrong), prefix)
    for outcome in wrong:
        values = *(outcome.rewards or ()), outcome.pair.profile, outcome.group_ids
        yield with_fields(source.read(outcome.pair.place), dict(zip(_FIELDS, values, strict=True)), prefix)
