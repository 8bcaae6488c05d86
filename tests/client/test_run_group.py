import asyncio

import pytest

from genrm_gateway import AsyncClient, GatewayError, Score, make_groups
from tests.rig.http import cohort_path, until
from tests.rig.judge import ring_rewards
from tests.rig.rows import plain, response


@pytest.fixture
def group():
    return make_groups([{"prompt": [{"role": "user", "content": "Name a prime."}]}] * 3, 3)[0]


def slot(row):
    return row["_ng_group_attempt"], row["_ng_rollout_index"]


def text(row):
    return f"{row['_ng_group_id']} {slot(row)}"


async def answer(row):
    return text(row)


def assert_scored(done, attempt):
    assert [slot(row) for row in done.rows] == [(attempt, index) for index in range(len(done.group.rows))]
    assert [score.reward for score in done.scores] == ring_rewards(list(map(text, done.group.rows)))


async def received(api, group, slots, attempt=0):
    async def reached():
        return (await api.cohort(group.group_id, attempt)).get("received") == slots

    await until(reached)


async def test_each_row_is_submitted_while_the_others_still_generate(api, client, group):
    async def generate(row):
        if index := slot(row)[1]:
            await received(api, group, list(range(index)))
        return response(text(row), tokens=8)

    done = await client.run_group(group, generate)
    assert_scored(done, 0)
    assert done.group is group and "response" not in group.rows[0]
    assert done.rows[0]["response"] == response(text(group.rows[0]), tokens=8)


async def test_a_failure_stops_the_siblings_then_rolls_back_then_retries(api, client, group):
    events = []

    async def generate(row):
        if slot(row) == (0, 1):
            await received(api, group, [0])
            raise ConnectionError
        if slot(row) == (0, 2):
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                events.append("stopped")
        events.append(slot(row))
        return text(row)

    async def roll_back(abandoned):
        events.append(abandoned.dispatch_id)

    done = await client.run_group(group, generate, on_abandon=roll_back)
    assert events == [(0, 0), "stopped", group.dispatch_id, (1, 0), (1, 1), (1, 2)]
    assert_scored(done, 1)


async def test_the_last_error_is_raised_as_it_is_and_the_cohort_is_cancelled(api, client, group):
    abandoned = []

    async def generate(row):
        attempt, index = slot(row)
        if index == 2:
            await received(api, group, [0, 1], attempt)
            raise TimeoutError(f"the policy's own, in attempt {attempt}")
        return text(row)

    with pytest.raises(TimeoutError, match="own, in attempt 1"):
        await client.run_group(group, generate, max_attempts=2, on_abandon=abandoned.append)
    assert [attempt.group_attempt for attempt in abandoned] == [0, 1]
    assert (await client.cohort(group.group_id, 1)).failure.kind == "cancelled"


async def test_a_row_on_its_way_does_not_outlive_the_cancellation(relay, relayed, group):
    posting = asyncio.Event()

    async def delay(request):
        if request.path == "/v1/rollouts":
            posting.set()
            await asyncio.sleep(0.1)

    async def generate(row):
        if slot(row)[1]:
            await posting.wait()
            raise ConnectionError
        return text(row)

    relay.before = delay
    with pytest.raises(ConnectionError):
        await relayed.run_group(group, generate, max_attempts=1)
    assert (await relayed.cohort(group.group_id)).failure.kind == "cancelled"


async def stall_in_first_attempt(row):
    if slot(row) == (0, 2):
        await asyncio.Event().wait()
    return text(row)


async def test_generation_that_outlasts_its_timeout_is_retried(client, group):
    assert_scored(await client.run_group(group, stall_in_first_attempt, attempt_timeout_s=0.5), 1)
    with pytest.raises(TimeoutError, match="attempt_timeout_s"):
        await client.run_group(group.resample(), stall_in_first_attempt, attempt_timeout_s=0.1, max_attempts=1)


async def test_a_collection_timeout_is_noticed_while_a_row_still_generates(api_with, group):
    async with AsyncClient(api_with(cohort_collection_timeout_s=0.3).url) as client:
        assert_scored(await client.run_group(group, stall_in_first_attempt), 1)
        with pytest.raises(GatewayError, match="Missing slots: 2") as raised:
            await client.run_group(group.resample(), stall_in_first_attempt, max_attempts=1)
    assert raised.value.code == "collection_timeout"


async def test_the_attempt_timeout_does_not_cover_judging(client, judge, group):
    await judge.set(delay_s=0.6)
    assert_scored(await client.run_group(group, answer, attempt_timeout_s=0.5), 0)


async def test_a_generator_whose_own_future_was_cancelled_is_retried(client, group):
    async def generate(row):
        if slot(row) == (0, 1):
            request = asyncio.Future()
            request.cancel()
            await request
        return text(row)

    assert_scored(await client.run_group(group, generate), 1)


async def test_a_judge_failure_regenerates_nothing(client, judge, group):
    await judge.set(always="no verdict")
    done = await client.run_group(group, answer, on_abandon=pytest.fail)
    assert (done.group, done.scores) == (group, [Score(None, None, "judge_failed")] * 3)


async def test_a_deleted_group_is_not_brought_back_by_its_stragglers(api, relay, relayed, group):
    async def generate(row):
        if slot(row)[1] == 2:
            await received(api, group, [0, 1])
            await until(lambda: api.metric("genrm_waiters"))
            await api.call("DELETE", f"/v1/groups/{group.group_id}")
            await answered.wait()
            for _ in range(100):  # the relay and the client share this loop, so its turns get the reply across
                await asyncio.sleep(0.001)
        return text(row)

    async def note(request):
        if "wait" in request.query:
            answered.set()

    answered, relay.after = asyncio.Event(), note
    done = await relayed.run_group(group, generate)
    assert done.scores == [Score(None, None, "cancelled")] * 3
    assert (await api.get(cohort_path(group.group_id))).status == 404


async def test_cancelling_the_call_leaves_nothing_running(api, client, group):
    before, abandoned = asyncio.all_tasks(), []
    running = asyncio.create_task(client.run_group(group, stall_in_first_attempt, on_abandon=abandoned.append))
    await received(api, group, [0, 1])
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (asyncio.all_tasks(), abandoned) == (before, [group])
    assert (await client.cohort(group.group_id)).failure.kind == "cancelled"


async def test_a_refusal_is_not_retried_and_leaves_the_others_cohort_alone(api, client, group):
    await api.submit(plain(group.group_id, "xyz", prompt="Another prompt.")[:1])
    abandoned = []
    with pytest.raises(GatewayError) as raised:
        await client.run_group(group, answer, on_abandon=abandoned.append)
    assert (raised.value.code, abandoned) == ("prompt_mismatch", [group])
    assert (await client.cohort(group.group_id)).state == "collecting"


async def test_a_generator_may_change_its_row(client, group):
    async def generate(row):
        row["prompt"].append({"role": "assistant", "content": text(row)})
        row["log_probs"] = [-0.5]
        return text(row)

    done = await client.run_group(group, generate)
    assert_scored(done, 0)
    assert (done.rows[0]["log_probs"], len(group.rows[0]["prompt"])) == ([-0.5], 1)


async def test_mistakes_in_the_generator_are_named_and_not_retried(client, group):
    async def returns_nothing(_):
        pass

    abandoned = []
    with pytest.raises(GatewayError, match="response must be"):
        await client.run_group(group, returns_nothing, on_abandon=abandoned.append)
    with pytest.raises(TypeError, match=r"async function.*thread goes on"):
        await client.run_group(group, text, on_abandon=abandoned.append)
    assert abandoned == [group, group]


async def test_hundreds_of_groups_share_a_bounded_number_of_connections(relay, relayed):
    groups = make_groups([{"prompt": "Name a prime."}] * 400, 2)
    for done in await asyncio.gather(*(relayed.run_group(group, answer) for group in groups)):
        assert_scored(done, 0)
    assert len(relay.connections) <= 40
    assert [path for path, _ in relay.requests].count("/v1/stats") == 1


@pytest.mark.parametrize("is_async", [False, True])
async def test_each_attempts_dispatch_id_is_known_before_it_generates(client, group, is_async):
    dispatched, abandoned, filed = [], [], {}

    async def begin(attempt):
        await asyncio.sleep(0)
        dispatched.append(attempt)

    async def generate(row):
        assert row.keys() == group.rows[0].keys()
        filed.setdefault(dispatched[-1].dispatch_id, set()).add(slot(row)[0])
        if slot(row) == (0, 2):
            raise ConnectionError
        return text(row)

    on_dispatch = begin if is_async else dispatched.append
    done = await client.run_group(group, generate, on_dispatch=on_dispatch, on_abandon=abandoned.append)
    assert (dispatched, abandoned) == ([group, done.group], [group])
    assert filed == {group.dispatch_id: {0}, done.group.dispatch_id: {1}}


async def test_a_dispatch_that_cannot_begin_is_rolled_back_and_not_retried(client, group):
    def begin(_):
        raise MemoryError

    abandoned = []
    with pytest.raises(MemoryError):
        await client.run_group(group, pytest.fail, on_dispatch=begin, on_abandon=abandoned.append)
    assert abandoned == [group]


async def test_only_reasoning_that_the_generator_set_is_the_policys(api_with):
    [group] = make_groups([{"prompt": "Name a prime.", "reasoning": "The dataset's worked solution."}] * 4, 4)

    async def silent(_):
        return "Seven."

    async def one_thinks(row):
        if slot(row)[1] == 2:
            row["reasoning"] = "The policy's own thoughts, which are longer than the dataset's."
        return "Seven."

    async with AsyncClient(api_with(reasoning_bonus=1).url) as client:
        for generate, bonuses in ((silent, [0, 0, 0, 0]), (one_thinks, [0, 0, 1, 0])):
            done = await client.run_group(group.resample(), generate)
            assert [score.reward - done.scores[1].reward for score in done.scores] == bonuses


async def test_a_straggler_keeps_its_siblings_rewards_under_judge_received(api_with, group):
    api = api_with(cohort_collection_timeout_s=0.3, on_collection_timeout="judge_received")

    async def generate(row):
        async def siblings_are_judged():
            return (await api.cohort(group.group_id)).get("state") == "completed"

        if slot(row)[1] == 2:
            await until(siblings_are_judged)
        return text(row)

    async with AsyncClient(api.url) as client:
        done = await client.run_group(group, generate, on_abandon=pytest.fail)
    assert [score.reward for score in done.scores] == [*ring_rewards(list(map(text, group.rows[:2]))), None]


async def test_a_generator_may_say_that_its_answer_was_cut_off(api_with, group):
    async def generate(row):
        row["truncated"] = slot(row)[1] == 1
        return text(row)

    async with AsyncClient(api_with(truncated_score=-7).url) as client:
        done = await client.run_group(group, generate)
    assert [score.reward == -7 for score in done.scores] == [False, True, False]
