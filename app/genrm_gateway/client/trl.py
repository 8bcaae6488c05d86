"""A reward function for the GRPOTrainer of Hugging Face's TRL. It imports neither TRL nor torch."""

import logging
import statistics
import sys
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from genrm_gateway.client.blocking import Client
from genrm_gateway.client.completions import CLOSE, OPEN, Turns, split_completion, text_only
from genrm_gateway.client.endpoint import DEFAULT_OUTAGE_TIMEOUT_S, DEFAULT_URL
from genrm_gateway.client.groups import make_groups
from genrm_gateway.client.results import Score

log = logging.getLogger(__name__)

_COLUMNS = ("principle", "baseline_response")


class _Batch(NamedTuple):
    """The rows of all processes, in the order in which TRL cuts them into groups."""

    name: str  # the same in every process, and new in every call: steps repeat in evaluation and after a resume
    rows: list[dict[str, Any]]
    own_start: int


class TrlReward:
    """`GRPOTrainer(..., reward_funcs=TrlReward(url))`. Every process must call it, as the trainer does.

    The group size is read from the trainer at each call. `num_generations` stands in for it where no trainer is
    to be found, as in a direct call. The other arguments are those of Client.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        outage_timeout_s: float = DEFAULT_OUTAGE_TIMEOUT_S,
        num_generations: int | None = None,
    ) -> None:
        self.__name__ = "genrm"  # TRL logs it as rewards/genrm/mean
        self._client = Client(url, api_key, outage_timeout_s=outage_timeout_s)
        self._num_generations = num_generations

    def __call__(self, prompts: Sequence[Turns], completions: Sequence[Turns], **columns: Any) -> list[float | None]:
        # TRL passes no group size or mode, but this argument is a method of the trainer, which knows both.
        trainer = getattr(columns.get("log_metric"), "__self__", None)
        size = self._group_size(trainer)
        batch = _gather(_rows(prompts, completions, columns, trainer))
        named = [row | {"_ng_group_id": f"trl-{batch.name}-{at // size}"} for at, row in enumerate(batch.rows)]
        # A split group is sent whole by each process that shares it. The gateway judges it once, no process waits
        # in a collective call for the judge, and each learns the siblings' rewards.
        first, skipped = divmod(batch.own_start, size)
        groups = make_groups(named, size)[first : (batch.own_start + len(prompts) - 1) // size + 1]
        scores = self._client.score(row for group in groups for row in group.rows)
        rewards = [reward for at in range(0, len(scores), size) for reward in _rewards(scores[at : at + size])]
        own = slice(skipped, skipped + len(prompts))
        if "log_metric" in columns and prompts:
            columns["log_metric"]("genrm/unscored", statistics.fmean(bool(score.failure) for score in scores[own]))
        return rewards[own]

    def _group_size(self, trainer: Any) -> int:
        if hasattr(trainer, "num_generations_eval"):
            return int(trainer.num_generations if trainer.model.training else trainer.num_generations_eval)
        if self._num_generations is None or self._num_generations < 1:
            raise ValueError("TrlReward found no trainer to ask for the group size. Give it num_generations=N.")
        return self._num_generations


def _rows(
    prompts: Sequence[Turns], completions: Sequence[Turns], columns: Mapping[str, Any], trainer: Any
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for at, (prompt, completion) in enumerate(zip(prompts, completions, strict=True)):
        texts = text_only(prompt)
        if not rows or texts != rows[-1]["prompt"]:
            opened = _opens_reasoning(prompt, trainer)
        response, reasoning = split_completion(completion, opened)
        passed_on = {name: columns[name][at] for name in _COLUMNS if name in columns}
        rows.append({"prompt": texts, "response": response, "reasoning": reasoning} | passed_on)
    return rows


def _opens_reasoning(prompt: Turns, trainer: Any) -> bool:
    """Whether the prompt ends in <think>. Then a completion that was cut off is all reasoning, with no tag in it."""
    processor = getattr(trainer, "processing_class", None)
    tokenizer: Any = getattr(processor, "tokenizer", processor)  # a vision model's processor holds one
    if not isinstance(prompt, str):
        if tokenizer is None or any(
            getattr(tokenizer, name, None) for name in ("response_template", "response_schema")
        ):
            return False  # with either of these, TRL has already taken the reasoning out
        options = {"tokenize": False, "add_generation_prompt": True} | trainer.chat_template_kwargs
        prompt = str(trainer.processing_class.apply_chat_template(prompt, **options))
    if not prompt.rstrip().endswith(OPEN):
        return False
    # Where decoding drops the closing tag, a finished answer cannot be told from reasoning that was cut off.
    return tokenizer is None or CLOSE in tokenizer.decode(tokenizer.encode(CLOSE), skip_special_tokens=True)


def _gather(rows: list[dict[str, Any]]) -> _Batch:
    name = uuid.uuid4().hex
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return _Batch(name, rows, 0)
    shares: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(shares, (name, rows))
    own_start = sum(len(share) for _, share in shares[: distributed.get_rank()])
    return _Batch(shares[0][0], [row for _, share in shares for row in share], own_start)


def _rewards(group: Sequence[Score]) -> list[float | None]:
    """TRL adds reward functions up with None as 0, which would punish a masked sample. The mean is neutral."""
    given = [score.reward for score in group if score.reward is not None]
    if not given:
        log.warning("A group got no rewards from the gateway: %s. Its status page has the reason.", group[0].failure)
        return [None] * len(group)
    return [statistics.fmean(given) if score.reward is None else score.reward for score in group]
