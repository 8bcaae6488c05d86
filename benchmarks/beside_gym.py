"""The gateway beside NeMo Gym's genrm_compare, under the same load: `make bench`. GYM_VENV names Gym's venv."""

import argparse
import asyncio
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks import scenarios
from benchmarks.chart import draw
from benchmarks.workload import SIZE, Bench, bench
from tests.rig import processes
from tests.rig.processes import Process

GYM, GATEWAY, TWO_WORKERS, ECHO = SERVERS = "Gym", "Gateway", "Gateway, 2 workers", "FastAPI echo"

Scenario = Callable[[Bench], Awaitable[scenarios.Figures]]
Runs = dict[str, dict[str, list[float]]]  # by figure, then by server

PLAN: dict[Scenario, tuple[str, ...]] = {
    scenarios.text_rows: (GYM, GATEWAY, TWO_WORKERS, ECHO),
    scenarios.training_rows: (GYM, GATEWAY, TWO_WORKERS, ECHO),
    scenarios.long_run: (GYM, GATEWAY),
    scenarios.waiting_memory: (GYM, GATEWAY),
    scenarios.step_tail: (GYM, GATEWAY),
    scenarios.reply_delay: (GYM, GATEWAY, TWO_WORKERS),
    scenarios.verify_rate: (GYM, GATEWAY, TWO_WORKERS),
    scenarios.batch_rate: (GATEWAY, TWO_WORKERS),
}


def start(server: str, scenario: Scenario, judge: Process) -> Process:
    if server == GYM:
        python, script = Path(os.environ["GYM_VENV"], "bin/python"), Path(__file__).parent / "peers/gym_server.py"
        return Process(lambda p: [python, script, p.port, judge.url, SIZE], "/")
    if server == ECHO:
        return Process(lambda p: [sys.executable, "-m", "benchmarks.peers.echo", p.port], "/docs")
    judge_start = "eager" if scenario is scenarios.step_tail else "complete"
    return processes.gateway(judge, judge_api="gym", judge_start=judge_start, workers=1 + (server == TWO_WORKERS))


async def measure(server: str, scenario: Scenario) -> scenarios.Figures:
    async with bench(lambda judge: start(server, scenario, judge), judged=server != ECHO) as on:
        await scenarios.until_idle(on)  # a second worker may still be starting
        return await scenario(on)


def spread(values: list[float]) -> str:
    def shown(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"

    return f"{shown(statistics.median(values))} ({shown(min(values))} to {shown(max(values))})" if values else ""


def table(runs: Runs) -> str:
    lines = [["Median (least to most)", *SERVERS, "Gym / gateway"], ["---"] * (len(SERVERS) + 2)]
    for figure, by_server in runs.items():
        cells = [spread(by_server.get(server, [])) for server in SERVERS]
        ratio = GYM in by_server and statistics.median(by_server[GYM]) / statistics.median(by_server[GATEWAY])
        lines.append([figure, *cells, f"{ratio:.2f}" if ratio else ""])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    by_name = {scenario.__name__: scenario for scenario in PLAN}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name), help="scenarios to run")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="draw the first five figures into this PNG file")
    arguments = parser.parse_args()
    runs: Runs = defaultdict(lambda: defaultdict(list))
    for run in range(1, arguments.runs + 1):  # the servers take turns, so that a slow minute hits them alike
        for scenario in map(by_name.__getitem__, arguments.only):
            for server in PLAN[scenario]:
                for figure, value in asyncio.run(measure(server, scenario)).items():
                    runs[figure][server].append(value)
                    print(f"Run {run}, {server}: {figure}: {value:.4g}", file=sys.stderr, flush=True)
    print(table(runs))
    if arguments.chart:
        shown = {figure: {name: runs[figure][name] for name in (GYM, GATEWAY)} for figure in list(runs)[:5]}
        draw(shown, arguments.chart)


if __name__ == "__main__":
    main()
