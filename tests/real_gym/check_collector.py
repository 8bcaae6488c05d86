"""Gym's own collector gets the right rewards. `make test-gym` runs this; its name keeps it out of `make test`."""

import asyncio
import json

import pytest
import yaml

from tests.real_gym import gym
from tests.real_gym.policy import token_ids
from tests.rig import processes
from tests.rig.http import Api, until
from tests.rig.judge import ring_rewards
from tests.rig.rows import answer_of, expected, new_id

RESULTS = processes.ROOT / ".cache/real_gym"
ROLLOUTS = RESULTS / "rollouts.jsonl"

_CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Name a knot."},
    {"role": "assistant", "content": "The bowline."},
    {"role": "user", "content": "When would I use it?"},
]
TASKS = [
    {"responses_create_params": {"input": [{"role": "user", "content": "Why does bread go stale?"}]}},
    {"responses_create_params": {"input": _CONVERSATION}, "principle": "Prefer practical advice."},
    {"responses_create_params": {"input": "Describe a lighthouse in one sentence."}},
]
ROWS = len(TASKS) * gym.GROUP_SIZE

WEATHER_TOOL = {
    "type": "function",
    "name": "get_weather",
    "description": "Today's weather in a city",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    "strict": False,
}
WEATHER_TASK = {
    "responses_create_params": {
        "input": [{"role": "user", "content": "Do I need an umbrella?"}],
        "tools": [WEATHER_TOOL],
    }
}


def weather_transcript(row):
    [arguments] = (item["arguments"] for item in row["response"]["output"] if item["type"] == "function_call")
    result = f'{{"city":"{json.loads(arguments)["city"]}","sky":"rain"}}'
    return (
        f"[[tool call 1: get_weather]]\n{arguments}\n\n"
        f"[[tool result 1]]\n{result}\n\n"
        f"[[assistant turn]]\n{answer_of(row)}"
    )


def for_agent(task, name):
    return task | {"agent_ref": {"type": "responses_api_agents", "name": name}}


def with_group_ids(tasks):
    return [task | {"_ng_group_id": new_id(), "_ng_group_attempt": 0} for task in tasks]


def assert_right_rewards(rows):
    slots = {(row["_ng_task_index"], row["_ng_rollout_index"]): row for row in rows}
    assert len(rows) == len(slots) == ROWS
    for task in range(len(TASKS)):
        group = [slots[task, index] for index in range(gym.GROUP_SIZE)]
        assert [row["reward"] for row in group] == expected(group)
    for row in rows:
        assert not row.get("mask_sample")
        assert row["response"]["output"][-1]["generation_token_ids"] == token_ids(answer_of(row))


@pytest.fixture(scope="module")
def policy():
    with gym.policy() as process:
        yield process


@pytest.fixture(scope="module")
def gateway(judge_process):
    with processes.gateway(judge_process, num_rollouts_per_prompt=gym.GROUP_SIZE) as process:
        yield process


class TestWithGymsJudge:
    @pytest.fixture
    def servers(self, policy, judge_process):
        """The gateway's settings file is Gym's shipped block, headings and all."""
        port = processes.free_port()
        name = "genrm_compare_resources_server"
        block = {name: yaml.safe_load(gym.shipped_config().read_text())[name]}

        def serve(process):
            (process.folder / "settings.yaml").write_text(yaml.safe_dump(block))
            flags = ["--config", "settings.yaml", "--port", process.port, "--judge-url", f"http://127.0.0.1:{port}/v1"]
            return [*processes.GATEWAY, "serve", *flags]

        env = {"GENRM_JUDGE_API": "gym", "GENRM_NUM_ROLLOUTS_PER_PROMPT": str(gym.GROUP_SIZE), "GENRM_DATA_DIR": "data"}
        model = {"port": port, "base_url": f"{judge_process.url}/v1"}
        overrides = {"genrm_model_name": "judge", "genrm_model": {"responses_api_models": {"genrm_model": model}}}
        with (
            processes.Process(serve, env=env) as gateway,
            gym.Gym(policy, gateway.port, ["overlay.yaml"], overrides) as servers,
        ):
            yield servers

    async def test_genrm_model_is_the_judge_and_gyms_block_is_the_settings_file(self, servers, judge):
        assert_right_rewards(await servers.collect(TASKS, RESULTS / "gyms_judge/rollouts.jsonl"))
        assert await judge.calls() == ROWS


class TestWithOwnJudge:
    @pytest.fixture(scope="class")
    @classmethod
    def servers(cls, policy, gateway):
        with gym.Gym(policy, gateway.port, ["overlay.yaml", "own_judge.yaml"], {}) as servers:
            yield servers

    async def test_rows_with_group_ids_get_their_rewards(self, servers, judge):
        tasks = with_group_ids(TASKS)
        rows = await servers.collect(tasks, RESULTS / "group_ids/rollouts.jsonl")
        assert_right_rewards(rows)
        assert {row["_ng_group_id"] for row in rows} == {task["_ng_group_id"] for task in tasks}
        assert await judge.calls() == ROWS

    async def test_rows_without_group_ids_get_their_rewards(self, servers, judge):
        assert_right_rewards(await servers.collect(TASKS, ROLLOUTS))
        seen = await judge.seen()
        assert seen["calls"] == ROWS
        assert "Thought" not in json.dumps(seen["requests"])

    async def test_a_rerun_rides_out_a_restart_of_the_gateway(self, servers, gateway, judge):
        await judge.set(hold=True)
        collection = asyncio.create_task(servers.collect(TASKS, RESULTS / "restart/rollouts.jsonl"))

        async def every_row_waits():
            return collection.done() or await judge.calls() == ROWS

        await until(every_row_waits, timeout_s=240)
        gateway.stop()
        await judge.release()
        gateway.start()
        assert_right_rewards(await collection)


class TestWithTwoEnvironments:
    SETTINGS = yaml.safe_load((gym.HOOK_UP / "gateway_profiles.yaml").read_text())

    @pytest.fixture(scope="class")
    @classmethod
    def gateway(cls, judge_process):
        with processes.gateway(judge_process, num_rollouts_per_prompt=gym.GROUP_SIZE, **cls.SETTINGS) as process:
            yield process

    @pytest.fixture(scope="class")
    @classmethod
    def servers(cls, policy, gateway):
        overlays = ["overlay.yaml", "own_judge.yaml", "second_environment.yaml"]
        with gym.Gym(policy, gateway.port, overlays, {}) as servers:
            yield servers

    async def test_the_judge_is_shown_the_tools_the_call_and_its_result(self, servers, judge):
        rows = await servers.collect([WEATHER_TASK], RESULTS / "tools/rollouts.jsonl", "weather_agent")
        rows.sort(key=lambda row: row["_ng_rollout_index"])
        transcripts = list(map(weather_transcript, rows))
        requests = (await judge.seen())["requests"]
        assert {text for request in requests for text in request["pair"]} == set(transcripts)
        assert [row["reward"] for row in rows] == ring_rewards(transcripts)
        tool = {key: WEATHER_TOOL[key] for key in ("name", "description", "parameters")}
        for request in requests:
            assert request["messages"][:2] == [
                {"role": "system", "content": f"[[tool list]]\n{json.dumps(tool)}"},
                {"role": "user", "content": "Do I need an umbrella?"},
            ]

    async def test_each_environment_is_judged_by_its_own_profile(self, servers, gateway, judge, http):
        tasks = with_group_ids([for_agent(TASKS[0], "genrm_simple_agent"), for_agent(WEATHER_TASK, "weather_agent")])
        rows = await servers.collect(tasks, RESULTS / "profiles/rollouts.jsonl", agent=None)
        rows.sort(key=lambda row: row["_ng_rollout_index"])
        requests = (await judge.seen())["requests"]
        for task, profile, shown in zip(tasks, ("chat", "tools"), (answer_of, weather_transcript), strict=True):
            group = [row for row in rows if row["_ng_group_id"] == task["_ng_group_id"]]
            texts = list(map(shown, group))
            assert [row["reward"] for row in group] == ring_rewards(texts)
            principles = [request["messages"][-3]["content"] for request in requests if request["pair"][0] in texts]
            assert principles == [self.SETTINGS["profiles"][profile]["default_principle"]] * gym.GROUP_SIZE
            cohort = await Api(http, gateway).get(f"/v1/cohorts/{task['_ng_group_id']}/0")
            assert cohort.body["judge_profile"] == profile


@pytest.mark.parametrize("file", ["group_ids/rollouts.jsonl", "rollouts.jsonl"])
async def test_score_gives_the_collectors_file_the_same_rewards(file, gateway, judge):
    collected = [json.loads(line) for line in (RESULTS / file).read_text().splitlines()]
    result = processes.run_cli("score", RESULTS / file, "--url", gateway.url)
    assert result.returncode == 0, result.stderr
    scored = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["reward"], row["failure"]) for row in scored] == [(row["reward"], None) for row in collected]
    assert await judge.calls() == ROWS  # judged afresh, and not copied from the file
