"""How well each plan and fit agrees with the truth, for the judge calls that it costs.

    python -m benchmarks.signal [ROUND_ROBINS.jsonl] [--chart docs/images/signal.png]

Agreement is the mean, over cohorts, of the correlation between a cohort's rewards and its truth. The mean and the fit
are given the same judgments.
"""

import argparse
import statistics
import time
import timeit
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from benchmarks.simulated_judges import RELATIVENESS, Case, recorded, simulated
from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.scoring.plan import plan
from genrm_gateway.scoring.rewards import rewards
from genrm_gateway.scoring.rules import ScoringRules

SIZES = (4, 8, 16, 32, 64)
RINGS = {
    "ring": {},
    "ring, 2 passes": {"num_judges_per_comparison": 2},
    "ring, 3 passes": {"num_judges_per_comparison": 3},
}
BALANCED = {f"{views} views": {"comparison_strategy": "balanced", "views_per_answer": views} for views in (2, 3, 4, 6)}
LISTS = {f"lists of 8, {views} views": {"answers_per_call": 8, "views_per_answer": views} for views in (2, 4)}
POINTWISE = {"pointwise": {"answers_per_call": 1}}


class Result(NamedTuple):
    calls_per_answer: float
    mean: float
    fit: float


def measure(cases: list[Case], settings: dict[str, Any]) -> Result:
    size = len(cases[0].truth)
    answers = {slot: Answer(str(slot)) for slot in range(size)}
    methods = ("simple_tiebreaker", "least_squares")
    both_rules = [ScoringRules(judge_api="chat", aggregator_method=method, **settings) for method in methods]
    calls = plan(range(size), both_rules[0])
    by_case = []
    for case in cases:
        judgments = {call: case.judge(call) for call in calls}
        by_case.append([_agreement(rewards(answers, judgments, rules).rewards, case.truth) for rules in both_rules])
    return Result(len(calls) / size, *map(statistics.fmean, zip(*by_case, strict=True)))


def _agreement(by_slot: dict[int, float], truth: list[float]) -> float:
    values = list(by_slot.values())
    return statistics.correlation(values, truth) if max(values) - min(values) > 1e-9 else 0.0


def report(
    title: str, columns: dict[str, list[Case]], plans: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Result]]:
    results = {column: {name: measure(cases, plans[name]) for name in plans} for column, cases in columns.items()}
    print(f"\n{title}. Calls for each answer: agreement of the mean, and of the fit\n")
    print(f"| Plan | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name in plans:
        cells = ("{:.2f}: {:.3f}, {:.3f}".format(*by_plan[name]) for by_plan in results.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return results


def report_time() -> None:
    print("\nCPU time for the rewards of one cohort, best of five\n\n| Slots | Plan | Mean | Fit |\n|---|---|---|---|")
    for size, strategy in ((16, "circular"), (16, "balanced"), (256, "balanced"), (256, "all_pairs")):
        answers, judge = {slot: Answer(str(slot)) for slot in range(size)}, simulated("relative", size, 1)[0].judge
        cells = []
        for method in ("simple_tiebreaker", "least_squares"):
            rules = ScoringRules(comparison_strategy=strategy, aggregator_method=method)
            judgments = {call: judge(call) for call in plan(range(size), rules)}
            seconds = timeit.repeat(partial(rewards, answers, judgments, rules), timer=time.process_time, number=1)
            cells.append(f"{min(seconds) * 1000:.2f} ms")
        print(f"| {size} | {strategy} | {' | '.join(cells)} |")


def draw(panels: dict[str, dict[str, Result]], path: Path) -> None:
    chart = Figure(figsize=(3.3 * len(panels), 3.6), layout="constrained")
    axes = chart.subplots(ncols=len(panels), sharex=True, sharey=True, squeeze=False)[0]
    lines = (
        ("Gym's ring, 1 to 3 passes", RINGS, "mean", "#6e7781", "s-"),
        ("Balanced pairs, 2 to 6 views, fitted", BALANCED, "fit", "#1f6feb", "o-"),
        ("Lists of 8, 2 and 4 views, fitted", LISTS, "fit", "#bc4c00", "^--"),
    )
    for panel, (title, results) in zip(axes, panels.items(), strict=True):
        for label, plans, method, colour, style in lines:
            points = [results[name] for name in plans if name in results]
            agreements = [getattr(point, method) for point in points]
            panel.plot([point.calls_per_answer for point in points], agreements, style, color=colour, label=label)
        panel.set(xlabel="Judge calls for each answer", xlim=(0, 3.2))
        panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Agreement")
    chart.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    chart.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "round_robins", nargs="?", type=Path, help="recorded verdicts; see benchmarks/simulated_judges.py"
    )
    parser.add_argument("--answers", type=int, default=8000, help="simulated answers for each judge and size")
    parser.add_argument("--chart", type=Path, help="where to write the plot")
    arguments = parser.parse_args()
    panels = {}
    if path := arguments.round_robins:
        columns = {"As recorded": recorded(path), "Slots shuffled": recorded(path, shuffles=5)}
        title = f"Recorded verdicts, {len(columns['As recorded'][0].truth)} answers"
        panels[title] = report(title, columns, RINGS | BALANCED)["As recorded"]
    for kind in RELATIVENESS:
        columns = {f"N = {size}": simulated(kind, size, max(1, arguments.answers // size)) for size in SIZES}
        plans = RINGS | BALANCED | LISTS | (POINTWISE if kind == "absolute" else {})
        results = report(f"Simulated judge with {kind} scores", columns, plans)
        if kind != "mixed":
            panels[f"Simulated, {kind}, 16 answers"] = results["N = 16"]
    report_time()
    if arguments.chart:
        draw(panels, arguments.chart)


if __name__ == "__main__":
    main()
