import pytest
from pydantic import ValidationError

from genrm_gateway.scoring.rules import ScoringRules

CHAT = {"judge_api": "chat"}
BASELINE = {"comparison_mode": "fixed_baseline"}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"answers_per_call": 4}, "answers_per_call.*judge_api: chat"),
        ({"answers_per_call": 1, "judge_api": "gym"}, "answers_per_call.*judge_api: chat"),
        (CHAT | {"answers_per_call": 1, "score_source": "rubric_mean"}, "rubric_mean.*answers_per_call"),
        (CHAT | BASELINE | {"answers_per_call": 1}, "fixed_baseline.*answers_per_call"),
        (CHAT | BASELINE | {"answers_per_call": 4}, "fixed_baseline.*answers_per_call"),
        (BASELINE | {"comparison_strategy": "balanced"}, "balanced.*fixed_baseline"),
        ({"judge_images": "send"}, "judge_images: send.*judge_api: chat"),
        ({"views_per_answer": 1}, "views_per_answer"),
        (CHAT | {"answers_per_call": 17}, "answers_per_call"),
        ({"truncated_score": float("nan")}, "truncated_score"),
    ],
)
def test_a_senseless_combination_is_refused_by_name(rules, message):
    with pytest.raises(ValidationError, match=message):
        ScoringRules(**rules)


@pytest.mark.parametrize("api", ["genrm", "gym", "chat"])
def test_the_first_releases_rules_are_accepted(api):
    old = BASELINE | {"judge_api": api, "comparison_strategy": "all_pairs", "judge_template": "{{ response_1 }}"}
    assert ScoringRules(**old, judge_view="gym", merge_identical_answers=False).reading.view == "gym"


def test_a_copy_reads_rows_by_its_own_rules():
    rules = ScoringRules(**BASELINE)
    assert rules.reading.needs_baseline
    assert not rules.model_copy(update={"comparison_mode": "rollout_cohort"}).reading.needs_baseline
