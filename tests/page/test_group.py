"""A group's texts, and how its rewards came about."""

import json
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from tests.rig.browser import answer, call, refresh
from tests.rig.judge import verdict_text
from tests.rig.rows import plain

HTML = "<img src=x onerror=alert(1)><b>bold</b>"
PROFILES = {
    "shaped": {"group_answer_length_penalty_coeff": 0.5, "use_principle": True, "default_principle": "Be brief."},
    "filling": {"on_unusable_verdict": "default_score", "num_judges_per_comparison": 2, "genrm_parse_retries": 0},
    "lists": {"judge_api": "chat", "answers_per_call": 3},
}


@pytest.fixture
def api(api_with):
    return api_with(keep_texts_mb=8, profiles=PROFILES)


async def open_group(page, api, texts, group="g", **fields):
    await api.submit(plain(group, texts, **fields))
    await api.cohort(group, wait=30)
    await page.goto(f"{api.url}/ui#group={quote(group, safe='')}")


async def test_a_group_shows_its_prompt_its_ranked_answers_and_the_steps_to_each_reward(page, api, judge):
    replies = {
        "Nine.|Seven, I say.": f"<think>Nine is three squared.</think>Seven is prime. {verdict_text(1, 4, 6)}",
        "Seven, I say.|Two.": verdict_text(4, 4, 3),
        "Two.|Nine.": verdict_text(4, 1, 2),
    }
    await judge.set(when=replies)
    await open_group(page, api, ["Nine.", "Seven, I say.", "Two."], judge_profile="shaped")

    await expect(page.locator(".prompt dl > div")).to_have_text(["userName a prime.", "principleBe brief."])
    await expect(page.locator("#attempts .chip")).to_have_text("shaped")
    await expect(page.locator(".answer .words")).to_have_text(["Seven, I say.", "Two.", "Nine."])
    await expect(answer(page, 1).locator(".steps")).to_have_text(
        "judge's mean score 4.00 → tie-breaks +0.25 → base score 4.25"
        " → shaping (answer length) \u22120.31 → reward 3.94"
    )
    await expect(call(page, 0, 1).locator(".verdict")).to_have_text("1 : 4 · slot 1 is much better (ranking 6)")
    await expect(call(page, 0, 1)).to_contain_text("Nine is three squared.")
    await expect(call(page, 0, 1)).to_contain_text("Seven is prime.")

    await answer(page, 2).get_by_role("button", name="2 calls").click()
    await expect(page.locator(".call h4")).to_have_text(["slot 1 vs slot 2", "slot 2 vs slot 0"])


async def test_users_and_judges_text_stays_text(page, api, judge):
    group = f"{HTML} a/b?c#d&e=%20+ü"
    await judge.set(always=f"{HTML} {verdict_text(4, 2, 2)}")
    await page.set_viewport_size({"width": 360, "height": 700})
    await open_group(page, api, [HTML, "\u202eevil\n" + "w" * 300], group, prompt=HTML)

    await expect(page.locator("#group h2")).to_have_text(f"Group {group}")
    await expect(page.locator(".words")).to_contain_text([HTML, HTML, r"\u{202e}evil", HTML, HTML])
    await judge.set(always={"status": 403, "body": HTML})
    await api.submit(plain(group, ["a", "b"], group_attempt=1, prompt=HTML))
    await api.cohort(group, 1, wait=30)
    await refresh(page)
    await expect(page.locator("#group .banner")).to_contain_text(f"It said: {HTML}")
    await expect(page.locator("#findings")).to_contain_text(HTML)
    assert await page.locator("main img, main b").count() == 0
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360

    await page.get_by_role("button", name="Attempt 0").click()
    await expect(answer(page, 0)).to_contain_text(HTML)


async def test_close_rewards_look_different(page, api, judge):
    await judge.set(when={"a|b": verdict_text(2.0015, 1.9995, 3), "b|a": verdict_text(1.9995, 2.0015, 4)})
    await open_group(page, api, ["a", "b"])

    await expect(page.locator(".reward")).to_have_count(2)
    first, second = map(float, await page.locator(".reward").all_text_contents())
    assert first - second == pytest.approx(0.002, abs=0.0011)


async def test_a_filled_in_verdict_is_listed_once_and_marked(page, api, judge):
    await judge.set(script=["No idea."])
    await open_group(page, api, ["a", "b", "c"], judge_profile="filling")

    await expect(page.locator(".call")).to_have_count(6)
    await expect(page.locator(".call", has_text="2nd pass")).to_have_count(3)
    filled_in = page.locator(".call", has_text="filled in")
    await expect(filled_in).to_contain_text("not the judge's")
    await filled_in.locator("summary").click()
    await expect(filled_in.locator("details .words")).to_have_text("No idea.")


async def test_twins_and_masked_slots_say_why_and_a_long_answer_opens_on_request(page, api, judge):
    long = f"start {'long ' * 2000}middle {'long ' * 2000}end"
    await judge.set(when={long: 400})
    await open_group(page, api, ["same", "other", "same", long])

    await expect(answer(page, 0).locator(".twins")).to_contain_text("The same answer as slot 2")
    await expect(answer(page, 1).locator(".twins")).to_have_count(0)
    await expect(page.locator(".answer").last.locator(".badge")).to_have_text("masked")
    await expect(answer(page, 3).locator(".steps")).to_contain_text("context")
    await expect(answer(page, 3).locator(".words")).not_to_contain_text("middle")
    await answer(page, 3).get_by_role("button", name="characters in between").click()
    await expect(answer(page, 3).locator(".words")).to_have_text(long)


async def test_a_list_shows_each_score_and_no_ranking(page, api, judge):
    await judge.set(always=json.dumps({"score_1": 5, "score_2": 3.5, "score_3": 1}))
    await open_group(page, api, ["a", "b", "c"], judge_profile="lists")

    await expect(page.locator(".verdict").first).to_have_text("5 : 3.5 : 1")
    await expect(page.locator("#judges h3")).to_have_text(["top level, shaped, filling", "lists"])
