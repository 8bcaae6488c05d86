"""A simulation of GRPO with and without never-give-up, at equal samples: python -m benchmarks.ngu_simulation

The policy is a softmax over a few answers, one of them right. All prompts share its weights, so they can interfere.
It is no language model: it shows how samples are spent, and predicts nothing about a real run.
"""

import argparse
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from genrm_gateway import NeverGiveUp, NguOutcome

PROMPTS, ANSWERS, FEATURES = 128, 8, 128
STEPS, SAMPLES_PER_STEP = 100, 256
FIRST_PASS_RATES = np.geomspace(0.5, 0.001, PROMPTS)
HARD, EASY = FIRST_PASS_RATES < 0.01, FIRST_PASS_RATES > 0.1
RIGHT_ANSWER = 0
PLOT = Path(__file__).parent.parent / "docs/images/ngu-simulation.png"


@dataclass(frozen=True)
class Method:
    name: str
    group_size: int
    never_give_up: float
    colour: str
    line: str


METHODS = (
    Method("GRPO, groups of 4", 4, 0, "tab:gray", "-"),
    Method("NGU 0.9, rounds of 4", 4, 0.9, "tab:blue", "-"),
    Method("GRPO, groups of 16", 16, 0, "tab:brown", "--"),
    Method("NGU 0.9, rounds of 16", 16, 0.9, "tab:orange", "--"),
)


class Policy:
    def __init__(self, rng: np.random.Generator) -> None:
        features = rng.normal(size=(PROMPTS, FEATURES))
        self._features = features / np.linalg.norm(features, axis=1, keepdims=True)
        self._weights = np.zeros((FEATURES, ANSWERS))
        self._prior = np.zeros((PROMPTS, ANSWERS))
        self._prior[:, RIGHT_ANSWER] = np.log((ANSWERS - 1) * FIRST_PASS_RATES / (1 - FIRST_PASS_RATES))
        # Each prompt reads the outputs in its own order. Otherwise one output would be right for all of them.
        self._outputs = rng.permuted(np.tile(np.arange(ANSWERS), (PROMPTS, 1)), axis=1)

    def probabilities(self) -> np.ndarray:
        logits = self._prior + np.take_along_axis(self._features @ self._weights, self._outputs, axis=1)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def update(self, accepted: list[tuple[int, NguOutcome]], learning_rate: float) -> None:
        """One ascent step on the sum of advantage x log-probability, with no correction for buffered samples' age."""
        probabilities = self.probabilities()
        gradient = np.zeros((PROMPTS, ANSWERS))
        for prompt, outcome in accepted:
            answers = [sample.payload for sample in outcome.samples]
            per_answer = np.bincount(answers, [sample.advantage for sample in outcome.samples], ANSWERS)
            gradient[prompt, self._outputs[prompt]] += per_answer - per_answer.sum() * probabilities[prompt]
        self._weights += learning_rate * self._features.T @ gradient


def fresh_chains(rng: np.random.Generator) -> Iterator[tuple[str, int, int]]:
    for epoch in itertools.count():
        for prompt in rng.permutation(PROMPTS):
            yield f"{epoch}_{prompt}", 0, prompt


def train(method: Method, learning_rate: float, seed: int) -> np.ndarray:
    """Return which prompts are solved (pass rate above one half) after each step."""
    rng = np.random.default_rng(seed)
    policy, fresh, retries = Policy(rng), fresh_chains(rng), deque()
    ngu = NeverGiveUp(method.never_give_up, max_possible_score=1, seed=seed)
    solved = []
    for step in range(STEPS):
        # A retry takes a fresh prompt's place, so every method draws the same number of samples in every step.
        batch = [retries.popleft() if retries else next(fresh) for _ in range(SAMPLES_PER_STEP // method.group_size)]
        probabilities, accepted = policy.probabilities(), []
        for chain_id, round, prompt in batch:
            answers = rng.choice(ANSWERS, method.group_size, p=probabilities[prompt])
            outcome = ngu.observe(chain_id, round, answers == RIGHT_ANSWER, model_step=step, payloads=answers)
            if outcome.decision == "retry":
                retries.append((chain_id, round + 1, prompt))
            elif outcome.decision == "accept":
                accepted.append((prompt, outcome))
        policy.update(accepted, learning_rate)
        solved.append(policy.probabilities()[:, RIGHT_ANSWER] > 0.5)
    return np.array(solved)


def percent_solved(runs: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    return 100 * runs[:, :, prompts].mean(axis=2)


def plot(results: dict[float, dict[Method, np.ndarray]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    samples = SAMPLES_PER_STEP * np.arange(1, STEPS + 1)
    for panel, (learning_rate, by_method) in zip(panels, results.items(), strict=True):
        for method, runs in by_method.items():
            hard = percent_solved(runs, HARD)
            mean, spread = hard.mean(axis=0), hard.std(axis=0, ddof=1)
            panel.plot(samples, mean, method.line, color=method.colour, label=method.name)
            panel.fill_between(samples, mean - spread, mean + spread, color=method.colour, alpha=0.15, linewidth=0)
        panel.set(title=f"Learning rate {learning_rate}", xlabel="Samples drawn", xlim=(0, samples[-1]))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="Hard prompts solved (%)", ylim=(0, None))
    panels[0].legend(frameon=False, loc="upper left")
    figure.suptitle(f"Simulation on a softmax policy: mean and standard deviation over {len(runs)} seeds")
    figure.savefig(path, dpi=110)


def report(results: dict[float, dict[Method, np.ndarray]]) -> None:
    print(f"{HARD.sum()} hard and {EASY.sum()} easy of {PROMPTS} prompts, {STEPS * SAMPLES_PER_STEP:,} samples a run\n")
    print("| Learning rate | Method | Hard solved | Easy solved | All solved |\n|---|---|---|---|---|")
    for learning_rate, by_method in results.items():
        for method, runs in by_method.items():
            finals = [percent_solved(runs, prompts)[:, -1] for prompts in (HARD, EASY, np.full(PROMPTS, True))]
            cells = " | ".join(f"{final.mean():.0f} ± {final.std(ddof=1):.0f}%" for final in finals)
            print(f"| {learning_rate} | {method.name} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[0.5, 2.0])
    parser.add_argument("--plot", type=Path, default=PLOT)
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("--seeds must be at least 2, to give a spread.")
    results = {
        rate: {method: np.array([train(method, rate, seed) for seed in range(options.seeds)]) for method in METHODS}
        for rate in options.learning_rates
    }
    report(results)
    plot(results, options.plot)


if __name__ == "__main__":
    main()
