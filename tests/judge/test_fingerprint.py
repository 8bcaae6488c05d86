import pytest

from genrm_gateway.judge.apis.protocol import DEFAULT_PRINCIPLE
from genrm_gateway.judge.apis.template import DEFAULT_TEMPLATE
from genrm_gateway.judge.fingerprint import scoring_fingerprint
from genrm_gateway.scoring.rules import ScoringRules


@pytest.mark.parametrize(
    ("switch", "name", "ours"),
    [
        ({"judge_api": "chat"}, "judge_template", DEFAULT_TEMPLATE),
        ({"use_principle": True}, "default_principle", DEFAULT_PRINCIPLE),
    ],
    ids=["template", "principle"],
)
def test_our_own_wording_counts_as_if_it_had_been_set(switch, name, ours):
    unset, same, reworded = (
        scoring_fingerprint(ScoringRules(**switch, **{name: text}), "judge") for text in (None, ours, f"{ours}!")
    )
    assert unset == same != reworded
