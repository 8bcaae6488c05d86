"""One name for a way of scoring, by which a caller knows whether stored rewards still hold."""

from genrm_gateway.judge.apis.protocol import DEFAULT_PRINCIPLE
from genrm_gateway.judge.apis.template import DEFAULT_TEMPLATE
from genrm_gateway.rollouts.codec import fingerprint
from genrm_gateway.scoring.rules import ScoringRules


def scoring_fingerprint(rules: ScoringRules, model: str | None) -> str:
    # Changed values only: a release that adds a rule must not make old results look stale.
    in_force = rules.model_dump(exclude_defaults=True) | {"judge_model": model}
    # A release that rewords our own texts must, though.
    if rules.judge_api == "chat":
        in_force.setdefault("judge_template", DEFAULT_TEMPLATE)
    if rules.use_principle:
        in_force.setdefault("default_principle", DEFAULT_PRINCIPLE)
    return fingerprint(in_force)
