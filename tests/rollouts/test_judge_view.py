"""Through a real gateway: what the judge gets is what docs/judge-view.md says, by every road."""

import json
import re

import pytest

from genrm_gateway import AsyncClient
from tests.rig.processes import ROOT
from tests.rig.rows import new_id, said

PAGE = (ROOT / "docs/judge-view.md").read_text(encoding="utf-8")
ROW, CONVERSATION, ANSWER = re.findall(r"(?ms)^```\w+\n(.*?)\n```", PAGE)


async def by_batch(api, rows):
    await api.post("/v1/rollouts", {"rows": rows})
    await api.get(f"/v1/cohorts/{rows[0]['group_id']}/0?wait=20")


async def by_verify(api, rows):
    def as_gym_sends_it(row):
        params = {"input": row["prompt"], "instructions": row["instructions"], "tools": row["tools"]}
        identity = {f"_ng_{name}": row[name] for name in ("group_id", "group_size", "rollout_index")}
        return identity | {"responses_create_params": params, "response": {"output": row["response"]}}

    await api.verify_all(list(map(as_gym_sends_it, rows)))


async def by_compare(api, rows):
    shared = {name: rows[0][name] for name in ("instructions", "tools")}
    responses = [{"output": row["response"]} for row in rows]
    await api.post("/compare", shared | {"conversation_history": rows[0]["prompt"], "response_objs": responses})


async def by_client(api, rows):
    async with AsyncClient(api.url) as client:
        await client.score(rows)


@pytest.mark.parametrize("send", [by_batch, by_verify, by_compare, by_client])
async def test_the_judge_gets_exactly_what_the_manual_shows(api, judge, send):
    example = json.loads(ROW) | {"group_id": new_id(), "group_size": 2, "rollout_index": 0}
    await send(api, [example, example | {"rollout_index": 1, "response": [said("No.")]}])
    [request] = (request for request in (await judge.seen())["requests"] if request["pair"][1] == "No.")
    *conversation, first, _ = request["messages"]
    assert "\n".join(f"{message['role']}: {message['content']}" for message in conversation) == CONVERSATION
    assert first == {"role": "response_1", "content": ANSWER}
