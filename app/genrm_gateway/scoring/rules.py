"""Every setting that changes a reward. A cohort keeps the rules of its first row."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class ScoringRules(BaseModel):
    """Stored with each cohort, so a new field needs a default that keeps the old behaviour."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    judge_api: Literal["genrm", "gym", "chat"] = Field(
        default="genrm", description="`genrm`: a GenRM on vLLM. `gym`: Gym's `genrm_model`. `chat`: any instruct model."
    )
    judge_model: str | None = Field(
        default=None, min_length=1, description="The judge's model name. Unset: the first in its `/models`."
    )
    judge_template: str | None = Field(
        default=None, description="For `chat`: a Jinja template that replaces ours, as a file's path or as text."
    )
    judge_structured_output: bool = Field(
        default=True, description="For `chat`: ask for the verdict with a JSON-schema `response_format`."
    )
    genrm_responses_create_params: dict[str, Any] = Field(
        default={"max_output_tokens": 16384, "temperature": 0.6, "top_p": 0.95},
        description="The judge's sampling settings. Yours are laid over these; null removes one.",
    )
    use_principle: bool = Field(default=False, description="Send the judge a principle to judge by.")
    default_principle: str | None = Field(
        default=None, description="The principle for rows that bring none. Unset: our own wording, which is not Gym's."
    )

    comparison_mode: Literal["rollout_cohort", "fixed_baseline"] = Field(
        default="rollout_cohort", description="Compare answers with their siblings, or each with `baseline_response`."
    )
    comparison_strategy: Literal["circular", "all_pairs"] = Field(
        default="circular", description="Which siblings are compared: each with the next, or each with every other."
    )
    num_judges_per_comparison: int = Field(default=1, ge=1, le=64, description="How often each pair is judged.")
    balance_positions: bool = Field(default=True, description="Give each answer both positions equally often.")

    on_unusable_verdict: Literal["skip", "fail", "default_score"] = Field(
        default="skip", description="After the last unusable reply: leave the pair out, fail the cohort, or fill in."
    )
    genrm_parse_retries: int = Field(default=3, ge=0, description="How often an unusable reply is asked for again.")
    default_score: float = Field(default=3.0, description="The reward in a cohort of one, and the score filled in.")
    default_ranking: float = Field(default=3.5, description="The ranking filled in for an unusable verdict.")

    aggregator_method: Literal["simple_tiebreaker"] = Field(
        default="simple_tiebreaker", description="How verdicts become rewards. There is one method, as in Gym."
    )
    top_percentile: float = Field(
        default=0.2, ge=0, le=1, description="The top share of a cohort that may get a bonus."
    )
    reasoning_bonus: float = Field(
        default=0.0, description="Bonus for the shortest reasoning, if it scores at the top."
    )
    answer_bonus: float = Field(default=0.0, description="Bonus for the shortest answer, if it scores at the top.")
    group_reasoning_length_penalty_coeff: float = Field(default=0.0, description="Weight against long reasoning.")
    group_answer_length_penalty_coeff: float = Field(default=0.0, description="Weight against long answers.")
    group_style_penalty_coeff: float = Field(default=0.0, description="Weight against dense Markdown and emoji.")
