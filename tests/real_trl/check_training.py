"""What `run` checks. The file's name keeps it out of `make test`, which has no TRL."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.judge import ring_rewards
from tests.rig.processes import ROOT, clean_environment, free_port

HERE = Path(__file__).parent
GROUP_SIZES = {"train": 4, "eval": 2}
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def python(*arguments):
    environment = clean_environment(PYTHONPATH=str(ROOT / "app"), OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME=LOOPBACK)
    command = [os.environ["TRL_PYTHON"], *map(str, arguments)]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert finished.returncode == 0, finished.stderr[-6000:]
    return finished.stdout


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    python(HERE / "tiny_model.py", folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture
def train(api, model, tmp_path):
    async def train(*options, processes=1):
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node", processes, "--master-port", free_port()]
        script = [HERE / "train.py", "--url", api.url, "--model", model, "--folder", tmp_path, *options]
        await asyncio.to_thread(python, *(launcher if processes > 1 else []), *script)
        return [json.loads(line) for line in (tmp_path / "batches.jsonl").read_text().splitlines()]

    return train


def judged_text(completion, thinking):
    """A walk over the words, as a second opinion on the product's own reading."""
    answer = ""
    for piece in re.split("(</?think>)", completion):
        if piece == "</think>" and not thinking:
            answer = ""
        elif not thinking and piece != "<think>":
            answer += piece
        thinking = {"<think>": True, "</think>": False}.get(piece, thinking)
    return answer.strip() or "None"


async def check(batches, api, judge, thinking=False):
    groups = 0
    for batch in batches:
        texts, size = [judged_text(text, thinking) for text in batch["completions"]], GROUP_SIZES[batch["mode"]]
        rewards = [reward for at in range(0, len(texts), size) for reward in ring_rewards(texts[at : at + size])]
        assert batch["rewards"] == {"genrm": rewards, "length": list(map(len, batch["completions"]))}
        groups += len(texts) // size
    completions = [text for batch in batches for text in batch["completions"]]
    assert {batch["mode"] for batch in batches} == {"train", "eval"}
    assert any("</think>" in text for text in completions) and any("think>" not in text for text in completions)
    assert len({reward for batch in batches for reward in batch["rewards"]["genrm"]}) > 3
    assert (await api.stats())["cohorts"]["completed"] == groups
    assert await judge.calls() == len(completions)


async def test_one_process_gets_each_completions_own_reward_also_after_a_resume(train, api, judge):
    await train("--data", "text", "--batch-size", 8)
    batches = await train("--data", "text", "--batch-size", 8, "--resume")
    assert [batch["step"] for batch in batches if batch["mode"] == "train"] == [0, 1, 1]
    await check(batches, api, judge)


async def test_two_processes_share_the_group_that_is_split_between_them(train, api, judge):
    batches = await train("--data", "chat", "--batch-size", 6, processes=2)
    assert {(batch["mode"], len(batch["completions"])) for batch in batches} == {("train", 12), ("eval", 6)}
    await check(batches, api, judge)


async def test_reasoning_that_the_chat_template_opened_stays_from_the_judge(train, api, judge):
    await check(await train("--data", "thinking-chat", "--batch-size", 8), api, judge, thinking=True)


async def test_the_example_trains(api, model, tmp_path):
    options = ["--url", api.url, "--model", model, "--output-dir", tmp_path]
    assert "rewards/genrm/mean" in await asyncio.to_thread(python, ROOT / "examples/trl_grpo.py", *options)
    assert (await api.stats())["cohorts"]["completed"] == 2
