"""The figures as a table: a row for each subset, or for each subset and profile."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from genrm_gateway.cli.evaluate.figures import Figures
from genrm_gateway.cli.logs import printable

_HEADINGS = ("Pairs", "Unscored", "Accuracy", "95%\ninterval", "Same in\nboth orders", "First\nwins", "Longer\nwins")
_WIDTH = 1000  # wider than any table, since a line that wraps is better than a figure that is cut


def draw(reports: Mapping[str, Figures]) -> str:
    """`reports` are by profile. With only one, its name is not shown."""
    several = len(reports) > 1
    table = Table(*("Subset", "Profile")[: 1 + several], box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    for subset in (None, *next(iter(reports.values()))["by_subset"]):
        for profile, report in reports.items():
            names = ["(all)" if subset is None else subset, profile][: 1 + several]
            cells = _cells(report if subset is None else report["by_subset"][subset])
            table.add_row(*(Text(printable(name)) for name in names), *cells, style="bold" if subset is None else None)
    console = Console(width=_WIDTH, highlight=False)
    with console.capture() as drawn:
        console.print(table)
    return drawn.get()


def _cells(part: Figures) -> list[str]:
    interval = "-".join(map(_share, part["accuracy_ci95"] or [None]))
    others = (_share(part[name]) for name in ("order_consistency", "first_position_wins", "longer_answer_wins"))
    return [str(part["pairs"]), str(part["unscored"]), _share(part["accuracy"]), interval, *others]


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"
