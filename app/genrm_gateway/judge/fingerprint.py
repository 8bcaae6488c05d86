"""One name for a way of scoring, by which a caller knows whether stored rewards still hold."""

from genrm_gateway.judge.apis.images import IMAGE_CAPTION
from genrm_gateway.judge.apis.protocol import DEFAULT_PRINCIPLE
from genrm_gateway.judge.apis.roles import REFERENCE_HEADING, RUBRIC_HEADING
from genrm_gateway.judge.apis.template import template_in_use
from genrm_gateway.rollouts.codec import fingerprint
from genrm_gateway.scoring.rules import ScoringRules


def scoring_fingerprint(rules: ScoringRules, model: str | None) -> str:
    """Covers every rule, even at its default, since a release may add a rule whose default changes rewards."""
    return fingerprint(rules.model_dump() | {"judge_model": model} | _wording_in_use(rules))


def _wording_in_use(rules: ScoringRules) -> dict[str, str]:
    """The texts that these rules put before the judge. A release that rewords one of ours changes rewards too."""
    wording = {}
    if rules.use_principle:
        wording["default_principle"] = rules.default_principle or DEFAULT_PRINCIPLE
    if rules.judge_images == "send":
        wording["image_caption"] = IMAGE_CAPTION
    if rules.judge_api == "chat":
        return wording | {"judge_template": template_in_use(rules)}
    if rules.use_reference:
        wording["reference_heading"] = REFERENCE_HEADING
    if rules.score_source == "rubric_mean":
        wording["rubric_heading"] = RUBRIC_HEADING
    return wording
