import json
import re
from pathlib import Path

import pytest
import yaml

from genrm_gateway.scoring.pairings import Pair, plan_pairs
from genrm_gateway.scoring.rewards import compute_rewards
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.scoring.verdict import Verdict

PAGE = Path(__file__).parents[2] / "docs" / "rewards.md"


def test_the_worked_example_in_the_docs_is_what_the_code_computes() -> None:
    section = PAGE.read_text(encoding="utf-8").split("## A worked example")[1].split("\n## ")[0]
    rules = ScoringRules(**yaml.safe_load(section.split("```yaml")[1].split("```")[0]))
    comparisons, slots = (
        [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
        for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)
    )
    verdicts = {Pair(int(row[0]), int(row[1]), 0): Verdict(*map(float, row[2:5])) for row in comparisons}
    answers = [json.loads(row[1]) for row in slots]
    lengths, scores, base_scores, bonuses, penalties, rewards = ([float(row[n]) for row in slots] for n in range(2, 8))

    result = compute_rewards(answers, [0] * len(answers), verdicts, rules)

    assert tuple(verdicts) == plan_pairs(len(answers), rules)
    assert lengths == [len(answer) for answer in answers]
    assert (result.scores, result.base_scores) == (scores, base_scores)
    assert result.rewards == pytest.approx(rewards)
    assert [sum(parts) for parts in zip(base_scores, bonuses, penalties, strict=True)] == pytest.approx(rewards)
