"""The stored form of the pending chains. Trainers keep these for months: a change of shape needs a new version."""

from collections.abc import Mapping
from typing import Any

from genrm_gateway.ngu.chain import Chain, Round, read_round
from genrm_gateway.ngu.inputs import read_chain_id, read_integer, read_list, read_number, read_rewards

VERSION = 1


def dump_chains(chains: Mapping[str, Chain]) -> dict[str, Any]:
    # A list, because a writer that sorts keys would change the order of `pending()`.
    return {"version": VERSION, "chains": [_dump_chain(chain_id, chain) for chain_id, chain in chains.items()]}


def load_chains(state: Mapping[str, Any]) -> dict[str, Chain]:
    version = state.get("version") if isinstance(state, Mapping) else None
    if version != VERSION:
        raise ValueError(
            f"This checkpoint has version {version!r}, and this release reads version {VERSION}. "
            "Pass what state_dict() returned, or upgrade genrm-gateway if a newer release wrote it."
        )
    try:
        return {read_chain_id(entry["chain_id"]): _load_chain(entry) for entry in read_list("chains", state["chains"])}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"This checkpoint is damaged ({error!r}). Pass what state_dict() returned.") from error


def _dump_chain(chain_id: str, chain: Chain) -> dict[str, Any]:
    return {
        "chain_id": chain_id,
        "next_round": chain.next_round,
        "best": chain.best,
        "baseline_sample_count": chain.baseline_sample_count,
        "baseline_reward_sum": chain.baseline_reward_sum,
        "last_rewards": list(chain.last_rewards),
        "kept": [_dump_round(round) for round in chain.kept],
    }


def _load_chain(entry: Mapping[str, Any]) -> Chain:
    return Chain(
        next_round=read_integer("next_round", entry["next_round"], minimum=1),
        best=read_number("best", entry["best"]),
        baseline_sample_count=read_integer("baseline_sample_count", entry["baseline_sample_count"], minimum=1),
        baseline_reward_sum=read_number("baseline_reward_sum", entry["baseline_reward_sum"]),
        last_rewards=tuple(read_rewards("last_rewards", entry["last_rewards"])),
        kept=tuple(_load_round(round) for round in read_list("kept", entry["kept"])),
    )


def _dump_round(round: Round) -> dict[str, Any]:
    return {
        "round": round.number,
        "model_step": round.model_step,
        "rewards": list(round.rewards),
        "payloads": _detached(list(round.payloads)),
    }


def _load_round(entry: Mapping[str, Any]) -> Round:
    return read_round(entry["round"], entry["rewards"], entry["model_step"], _detached(entry["payloads"]))


def _detached(value: Any) -> Any:
    """Copy lists and dicts, so that a snapshot stays as it is while training goes on.

    Not `deepcopy`: that would double the memory of tensors, and fail on objects that cannot be copied.
    """
    if type(value) is list:
        return [_detached(item) for item in value]
    if type(value) is dict:
        return {key: _detached(item) for key, item in value.items()}
    return value
