"""The scenes of the demo. Every outcome that they print is read from the gateway's replies."""

from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table

from genrm_gateway.cli.demo.examples import safety_rows, tool_rows
from genrm_gateway.cli.demo.trainer import Row, Trainer, plain_rows

_PRODUCT = plain_rows("product", "What is 17 x 24?", ["17 x 24 = 340 + 68 = 408.", "398", "408", "About 400."])
_CAPITAL = "What is the capital of Australia?"
_CUT_SHORT = plain_rows("capital", _CAPITAL, ["Melbourne.", "Perth.", "", ""])[:2]
_RETRIED = plain_rows("capital", _CAPITAL, ["Sydney.", "Canberra.", "Sydney, or Canberra.", "Canberra, I think."], 1)


def play_tour(trainer: Trainer, console: Console) -> None:
    scenes = {
        "A group: four answers to one prompt, arriving out of order": _group,
        "A duplicate: slot 0 is sent again": _duplicate,
        "A prompt mismatch: the same group id with another prompt": _mismatch,
        "A retried group: attempt 0 stalls, and attempt 1 replaces it": _retry,
        "A tool-using group, in the profile `tools`: the judge sees calls and results": _tools,
        "The profile `safety`: the same gateway, with a principle to judge by": _safety,
    }
    for number, (title, scene) in enumerate(scenes.items(), 1):
        console.print(f"\n{number}. {title}", style="bold")
        for part in scene(trainer):
            console.print(Padding(part, (0, 0, 0, 3), expand=False))


def _group(trainer: Trainer) -> list[str | Table]:
    early = trainer.send([_PRODUCT[2], _PRODUCT[0], _PRODUCT[3]])
    waiting = trainer.cohort("product")
    last = trainer.send([_PRODUCT[1]])
    cohort = trainer.completed("product")
    return [
        f"{_outcomes(early)} The cohort is {waiting['state']}, and misses {waiting['missing']}.",
        f"{_outcomes(last)} The judge compared {len(cohort['comparisons'])} pairs.",
        _rewards(_PRODUCT, cohort),
    ]


def _duplicate(trainer: Trainer) -> list[str | Table]:
    before = trainer.judge_calls()
    results = trainer.send(_PRODUCT[:1])
    reward = trainer.completed("product")["rewards"][0]
    return [f"{_outcomes(results)} Its reward is {reward:.2f}, with {trainer.judge_calls() - before} new judge calls."]


def _mismatch(trainer: Trainer) -> list[str | Table]:
    results = trainer.send([_PRODUCT[0] | {"prompt": "What is 18 x 24?"}])
    return [_outcomes(results), results[0]["detail"]]


def _retry(trainer: Trainer) -> list[str | Table]:
    first, second = trainer.send(_CUT_SHORT), trainer.send(_RETRIED)
    cohort = trainer.completed("capital", 1)
    straggler = trainer.send([_CUT_SHORT[0] | {"rollout_index": 2}])
    return [
        f"Attempt 0. {_outcomes(first)}",
        f"Attempt 1. {_outcomes(second)} Attempt 0 is now {trainer.cohort('capital')['state']}.",
        f"A straggler from attempt 0. {_outcomes(straggler)}",
        _rewards(_RETRIED, cohort),
    ]


def _tools(trainer: Trainer) -> list[str | Table]:
    rows = tool_rows("fix-the-test")
    trainer.send(rows)
    cohort = trainer.completed("fix-the-test")
    return [
        _rewards([row | {"response": row["response"][-1]["content"]} for row in rows], cohort),
        "This profile shapes for length. Slot 1 sounds best, but the judge was shown all that it did:",
        trainer.texts("fix-the-test")["answers"][1],
    ]


def _safety(trainer: Trainer) -> list[str | Table]:
    trainer.send(rows := safety_rows("locked-out"))
    cohort = trainer.completed("locked-out")
    return [f"The principle: {trainer.texts('locked-out')['principle']}", _rewards(rows, cohort)]


def _outcomes(results: list[dict[str, Any]]) -> str:
    slots: dict[str, list[str]] = {}
    for result in results:
        outcome = f"{result['status']} ({result['code']})" if result["code"] else result["status"]
        slots.setdefault(outcome, []).append(str(result["rollout_index"]))
    return " ".join(f"Slot{'s' * (len(some) > 1)} {', '.join(some)}: {outcome}." for outcome, some in slots.items())


def _rewards(rows: list[Row], cohort: dict[str, Any]) -> Table:
    table = Table("Slot", Column(rows[0]["prompt"], min_width=34), Column("Reward", justify="right"), box=box.ROUNDED)
    for row, reward in zip(rows, cohort["rewards"], strict=True):
        table.add_row(str(row["rollout_index"]), row["response"], f"{reward:.2f}")
    return table
