"""`genrm-gateway score`: a file of rollouts in, the same rows with their rewards out."""

import argparse
import asyncio
from collections import defaultdict
from collections.abc import Sequence

from genrm_gateway.cli.score.command import add_shared_arguments, choose_gateway, run_on_file
from genrm_gateway.cli.score.gateway import ChosenGateway
from genrm_gateway.cli.score.grouping import FileCohort, gather_cohorts, size_warnings
from genrm_gateway.cli.score.judging import Judged, Judging, judge_all
from genrm_gateway.cli.score.output import open_output, warn_of_overwriting, with_fields
from genrm_gateway.cli.score.progress import Progress, say
from genrm_gateway.cli.score.report import Report, field_names
from genrm_gateway.cli.score.rows import read_rows, rows_to_send
from genrm_gateway.cli.score.source import Source, open_source
from genrm_gateway.client import Score
from genrm_gateway.errors import CannotStart

_IDS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, "Gym's rollouts, or rows of prompt and response")
    parser.add_argument("--group-size", type=int, metavar="N", help="the size of a group whose rows give none")
    parser.add_argument("--ids", action="store_true", help="also write the group id and slot that each row was sent as")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="where to write (default: stdout)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.group_size is not None and arguments.group_size < 1:
        raise CannotStart("--group-size must be 1 or more.")
    return run_on_file(_score, arguments)


def _score(arguments: argparse.Namespace) -> int:
    connection, prefix, with_ids = choose_gateway(arguments), arguments.prefix, arguments.ids
    with open_source(arguments.file) as source, open_output(arguments.output, source) as write:
        with connection as gateway:
            rows = read_rows(source, gateway)
            cohorts = gather_cohorts(rows, arguments.group_size, gateway.max_group_size)
            gateway = gateway.once_models_are_known({cohort.profile for cohort in cohorts if not cohort.superseded})
            lines = [row for row in rows if not row.member]  # a line that holds a group goes by its first answer
            warn_of_overwriting(source, [(row.place, field_names(row, with_ids=with_ids)) for row in lines], prefix)
            for warning in size_warnings(cohorts):
                say(warning)
            _show_ids(gateway, cohorts)
            with Progress("Scoring", len(rows), "rows") as progress:
                report = Report(progress)
                asyncio.run(_judge(gateway, source, cohorts, report))
        write(with_fields(source.read(row.place), report.fields(row, with_ids=with_ids), prefix) for row in lines)
    return 0 if report.sum_up() else 1


def _show_ids(gateway: ChosenGateway, cohorts: Sequence[FileCohort]) -> None:
    sent = [cohort for cohort in cohorts if not cohort.superseded]
    for cohort in sent[:_IDS_SHOWN]:
        say(f"The group at {cohort.place} is sent as {gateway.profiles[cohort.profile].group_id(cohort.content())}")
    if len(sent) > _IDS_SHOWN:
        say(f"More groups: {len(sent) - _IDS_SHOWN}. With --ids, every row is written with its group's id.")


async def _judge(gateway: ChosenGateway, source: Source, cohorts: Sequence[FileCohort], report: Report) -> None:
    """Groups with equal content are judged once."""
    by_profile: dict[str | None, dict[str, list[FileCohort]]] = defaultdict(lambda: defaultdict(list))
    for cohort in cohorts:
        if cohort.superseded:
            scores = [Score(None, None, "superseded")] * cohort.size
            report.add(cohort, Judged(None, scores, "It lacks rows, and a newer attempt has replaced it."))
        else:
            by_profile[cohort.profile][cohort.content()].append(cohort)

    async def judge(judging: Judging, equals: list[FileCohort]) -> None:
        first = equals[0]
        rows = rows_to_send(source, first.by_slot())
        judged = await judging.judge(gateway.profiles[first.profile], first.content(), rows)
        for cohort in equals:
            report.add(cohort, judged)

    await judge_all(gateway, [list(by_content.values()) for by_content in by_profile.values()], judge)
