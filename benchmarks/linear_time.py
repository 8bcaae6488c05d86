"""Shows that verdict parsing and style counting take linear time: `python -m benchmarks.linear_time`.

Ten times the text should cost about ten times the CPU; a quadratic step would cost a hundred times. Exits with 1 if
any run grows by more than `MOST_GROWTH`.
"""

import contextlib
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

from genrm_gateway.scoring.parsers import parse_verdict
from genrm_gateway.scoring.style import style_density
from genrm_gateway.scoring.verdict import UnusableVerdict

SMALL, LARGE = 100_000, 1_000_000
MOST_GROWTH = 30
VERDICT = '{"score_1": 2, "score_2": 4, "ranking": 5}'

# A run takes another path through the parser in each of these places, so each is timed and the slowest is shown.
REPLY_FRAMES = ("%s" + VERDICT, VERDICT + "%s", '{"score_1": %s', r"\boxed{2, 4} \boxed{%s")
REPLY_RUNS = (
    *("{", "}", "{}", "[", '"', '\\"', "'", "\n", " ", "*", "1", "\\", "/*", "{/*", "#\n"),
    *('{"a":', '"a":/*', "score_1 ", r"\boxed{", r"\boxed{1}", "<think>", VERDICT),
)
ANSWER_FRAMES = ("a\n%sb", "**%s")
ANSWER_RUNS = ("{", '"', "\n", " ", " \n", "*", "**a", "_", "#", "1", "- \n", "`", "\U0001f642")
ORDINARY_REPLIES = {
    "bare JSON": VERDICT,
    "2 KB of prose, then JSON": "The second response is more accurate. " * 54 + VERDICT,
    "boxed": r"Scores: \boxed{2, 4} Ranking: \boxed{5}",
}


def parse(reply: str) -> None:
    with contextlib.suppress(UnusableVerdict):
        parse_verdict(reply)


def cpu_seconds(work: Callable[[str], object], text: str, calls: int = 1) -> float:
    return min(timeit.repeat(partial(work, text), timer=time.process_time, number=calls, repeat=3)) / calls


def report(title: str, work: Callable[[str], object], frames: tuple[str, ...], runs: tuple[str, ...]) -> float:
    """Print one table, and return its largest growth."""
    print(f"\n{title:<48}{'100 KB':>10}{'1 MB':>12}{'growth':>8}")
    growths = []
    for run in runs:
        small, large = (
            max(cpu_seconds(work, frame % (run * (size // len(run.encode())))) for frame in frames)
            for size in (SMALL, LARGE)
        )
        growths.append(large / small)
        print(f"{run!a:<48}{small * 1e3:>7.1f} ms{large * 1e3:>9.1f} ms{growths[-1]:>7.1f}x", flush=True)
    return max(growths)


def main() -> int:
    for name, reply in ORDINARY_REPLIES.items():
        print(f"{name:<48}{cpu_seconds(parse_verdict, reply, calls=2000) * 1e6:>7.1f} us")
    growth = max(
        report("Parsing a reply with a run of", parse, REPLY_FRAMES, REPLY_RUNS),
        report("Counting style in a run of", style_density, ANSWER_FRAMES, ANSWER_RUNS),
    )
    print(f"\nLargest growth: {growth:.1f}x")
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
