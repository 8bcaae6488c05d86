"""A real model as the judge, run by `make test-model`. It shows that the wire works, and nothing about taste."""

import json
import os

import pytest
from playwright.async_api import expect

from tests.rig import browser, processes
from tests.rig.http import Api, cohort_path, rewards
from tests.rig.rows import new_id, plain, row

pytestmark = pytest.mark.timeout(600)

SETTINGS = {"judge_api": "chat", "genrm_responses_create_params": {"max_output_tokens": 128}}
ANSWERS = ["7 is a prime.", "9 is a prime.", "I would say 13.", "Primes are tasty."]
CONTEXT = 2048
RUBRIC = [{"id": 1, "text": "Names a prime number", "weight": 3}, {"id": 2, "text": "Is polite"}]
PROFILES = {
    "pointwise": {"answers_per_call": 1, "use_reference": True},
    "listwise": {"answers_per_call": 4, "views_per_answer": 2},
    # The schema cannot keep so small a model from giving one id twice, so it may need several tries.
    "rubric": {"score_source": "rubric_mean", "genrm_parse_retries": 12},
    "wordy": {"judge_structured_output": False, "genrm_parse_retries": 0, "on_unusable_verdict": "default_score"},
}


@pytest.fixture(scope="module")
def llama():
    model = ["--model", os.environ["TEST_MODEL"], "--alias", "smollm2", "--ctx-size", CONTEXT]
    one_core = ["--parallel", 1, "--threads", 1]
    with processes.Process(lambda p: ["llama-server", "--host", "127.0.0.1", "--port", p.port, *model, *one_core]) as p:
        yield p


@pytest.fixture
def api(llama, http):
    with processes.gateway(llama, num_rollouts_per_prompt=4, keep_texts_mb=8, profiles=PROFILES, **SETTINGS) as process:
        yield Api(http, process)


async def finished(api, group):
    """A slow CPU may outlast any one request's wait."""
    while (cohort := await api.cohort(group, wait=50))["state"] not in ("completed", "failed"):
        pass
    return cohort


async def judged(api, profile, answers, **fields):
    """A completed cohort, and the judge's replies to it."""
    await api.submit(plain(profile, answers, judge_profile=profile, **fields))
    cohort = await finished(api, profile)
    assert cohort["state"] == "completed", cohort["failure"]
    replies = (await api.get(f"{cohort_path(profile)}/texts")).body["replies"]
    print(f"\n{profile}: rewards {cohort['rewards']} from {len(replies)} replies, the last {replies[-1]['text']!r}")
    return cohort, replies


def check(llama, folder, **settings):
    (folder / "settings.yaml").write_text(json.dumps(SETTINGS | {"data_dir": str(folder)} | settings))
    done = processes.run_cli(
        "check", "--config", folder / "settings.yaml", "--judge-url", f"{llama.url}/v1", timeout=300
    )
    print(f"\n{done.stdout}")
    return done


async def test_the_converted_model_speaks(llama, http):
    question = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}
    reply = await Api(http, llama).post("/v1/chat/completions", question | {"temperature": 0, "max_tokens": 12})
    assert "Paris" in reply.body["choices"][0]["message"]["content"]


def test_check_passes(llama, tmp_path):
    done = check(llama, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Model: smollm2" in done.stdout


def test_check_names_the_roles_when_an_ordinary_model_is_taken_for_a_genrm(llama, tmp_path):
    done = check(llama, tmp_path, judge_api="genrm", genrm_responses_create_params={"max_output_tokens": 32})
    assert done.returncode == 1
    assert "judge_api: chat" in done.stdout


async def test_cohorts_get_rewards_from_real_verdicts(api):
    for answers in (ANSWERS, ANSWERS[::-1]):
        group = new_id()
        rows = [row(group, index, text) for index, text in enumerate(answers)]
        await api.submit(rows)
        cohort = await finished(api, group)
        assert (cohort["state"], len(cohort["comparisons"]), cohort["troubles"]) == ("completed", 4, [])
        assert all(1 <= score <= 5 for score in cohort["scores"])
        assert rewards(await api.verify_all(rows)) == cohort["rewards"]
        print(f"\nRewards: {cohort['rewards']}")
    assert (await api.stats())["judges"][0]["calls"] == 8


async def test_an_overflow_masks_one_slot_and_is_not_retried(api):
    group, answers = new_id(), [*ANSWERS[:3], "Eleven is a prime. " * CONTEXT]
    await api.submit(rows := [row(group, index, text) for index, text in enumerate(answers)])
    await finished(api, group)
    replies = await api.verify_all(rows)
    masked = replies[3].body
    assert (masked["mask_sample"], masked["failure_kind"]) == (True, "judge_failed")
    assert masked["reward"] == pytest.approx(sum(rewards(replies[:3])) / 3)
    assert "overflow the context" in masked["failure_reason"]
    assert (await api.stats())["judges"][0]["calls"] == 4
    print(f"\nMasked: {masked['failure_reason']}")


@pytest.mark.parametrize(("profile", "sizes"), [("pointwise", [1, 1, 1, 1]), ("listwise", [4, 4])])
async def test_single_answers_and_lists_get_the_scores_that_the_model_wrote(api, profile, sizes):
    cohort, replies = await judged(api, profile, ANSWERS, reference_answer="7")
    written = {(*reply["slots"], reply["pass"]): list(json.loads(reply["text"]).values()) for reply in replies}
    assert {(*each["slots"], each["pass"]): each["scores"] for each in cohort["judgments"]} == written
    assert [len(each["scores"]) for each in cohort["judgments"]] == sizes
    assert all(1 <= reward <= 5 for reward in cohort["rewards"])


async def test_a_rubric_gets_the_weighted_mean_of_what_the_model_wrote(api):
    cohort, replies = await judged(api, "rubric", ANSWERS[:2], rubric=RUBRIC)
    usable = [reply for reply in replies if reply["trouble"] is None]
    assert usable
    for reply in usable:
        by_id = {entry["rubric_id"]: entry for entry in json.loads(reply["text"])["rubric_evaluations"]}
        [judgment] = [each for each in cohort["judgments"] if each["slots"] == reply["slots"]]
        assert judgment["scores"] == [(3 * by_id[1][name] + by_id[2][name]) / 4 for name in ("score_1", "score_2")]


@pytest.mark.skipif(not browser.find_chromium(), reason="chromium is not on PATH")
async def test_the_status_page_shows_the_models_own_words(api):
    _, replies = await judged(api, "wordy", ANSWERS[:2])
    assert any(reply["text"].strip() for reply in replies)
    with browser.chromium() as chromium:
        async with browser.new_page(chromium) as page:
            await page.goto(f"{api.url}/ui#group=wordy")
            for reply in replies:
                await expect(browser.call(page, *reply["slots"])).to_contain_text(reply["text"])
