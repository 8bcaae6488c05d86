"""The status page, in headless Chromium against a live gateway."""

import asyncio
import json
import os
import re
import shutil

import pytest
from aiohttp import web
from playwright.async_api import async_playwright, expect
from yarl import URL

from tests.rig.judge import ring_rewards, verdict_text
from tests.rig.processes import free_port, run_cli
from tests.rig.rows import plain

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HTML = "<img src=x onerror=alert(1)><b>bold</b>"

expect.set_options(timeout=30_000)


@pytest.fixture
async def page():
    """A test fails if its page throws, or breaks its own Content-Security-Policy."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and os.environ.get("CI") != "true":
        pytest.skip("chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page, faults = await browser.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        await browser.close()
    assert faults == []


@pytest.fixture
async def prefixed(api, http):
    """A proxy that serves the gateway under /runs/7/, and nothing else."""

    async def forward(request):
        url = URL(api.url + request.raw_path.removeprefix("/runs/7"), encoded=True)
        async with http.request(request.method, url, allow_redirects=False) as reply:
            return web.Response(status=reply.status, body=await reply.read(), headers=reply.headers)

    app = web.Application()
    app.router.add_route("*", "/runs/7/{rest:.*}", forward)
    runner, port = web.AppRunner(app, shutdown_timeout=0.1), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield f"http://127.0.0.1:{port}/runs/7"
    await runner.cleanup()


def finding(page, subject):
    return page.locator(f".finding[data-key={subject}]")


async def assert_status_says_the_same(page, api):
    def without_times(text):
        return re.sub(r"(\d+m )?\d+s\b", "TIME", " ".join(text.split()))

    printed = without_times((await asyncio.to_thread(run_cli, "status", "--url", api.url)).stdout)
    for subject in ("Policy", "Judge", "Store", "Verdicts"):
        said = await finding(page, subject).locator("strong, .detail").all_text_contents()
        assert without_times(" ".join([subject, *said])) in printed


async def test_a_stuck_cohort_shows_its_missing_slots_and_completes_without_a_reload(page, api, judge):
    await judge.set(hold=True)
    rows = plain("stuck", list("abcd"))
    await api.submit([rows[0], rows[2], plain("younger", ["x"] * 64)[5]])
    await page.goto(f"{api.url}/ui")

    await expect(page.locator("#waiting a")).to_have_text(["stuck", "younger"])
    await expect(page.locator("#waiting .missing")).to_have_text(["1", "3"])
    await expect(page.locator("#waiting")).to_contain_text("missing slots 0-4, 6-63")
    await expect(finding(page, "Policy")).to_contain_text("for slots 1, 3.")

    link = page.get_by_role("link", name="stuck")
    await link.focus()
    await api.submit([rows[1], rows[3]])
    await expect(page.locator("#waiting .badge")).to_have_text(["judge", "policy"])
    await expect(link).to_be_focused()
    await assert_status_says_the_same(page, api)

    await page.keyboard.press("Enter")
    await expect(page.locator("#group")).to_be_focused()
    await judge.release()
    shown = page.locator("#group .rewards td:nth-child(2)")
    await expect(shown).to_have_text([f"{reward:.2f}" for reward in ring_rewards("abcd")])
    await expect(page.locator("#group .comparisons tbody tr")).to_have_count(4)
    await expect(page.locator("#waiting a")).to_have_text(["younger"])


async def test_html_in_an_id_or_a_reason_stays_text_and_the_button_retries_a_failed_cohort(page, api, judge):
    group = f"{HTML} a/b?c#d&e=%20+ü"
    await judge.set(always={"status": 403, "body": HTML})
    await api.submit(plain(group, ["a", "b"]))
    await api.cohort(group, wait=30)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(f"{api.url}/ui")

    await expect(finding(page, "Judge")).to_contain_text("Failed a cohort")
    await assert_status_says_the_same(page, api)
    await page.get_by_role("link", name=group).click()
    await expect(page.locator("#group h2")).to_have_text(f"Group {group}")
    await expect(page.locator("#group .banner")).to_contain_text(f"It said: {HTML}")
    assert await page.locator("main img, main b").count() == 0
    assert await page.evaluate("document.documentElement.scrollWidth") == 360

    await judge.set()
    await page.locator("#group").get_by_role("button", name="Retry").click()
    await expect(page.locator("#group .heading .badge")).to_have_text("completed")
    assert (await api.cohort(group))["rewards"] == ring_rewards("ab")


async def test_behind_a_prefix_a_group_is_found_and_cancelled_from_the_keyboard_once_confirmed(page, api, prefixed):
    await api.submit(plain("step 1/2", ["a", "b"])[:1])
    await page.goto(f"{prefixed}/ui/")
    await expect(page.locator("#waiting a")).to_have_text("step 1/2")

    await page.keyboard.press("/")
    await page.keyboard.type("step 1\n")
    await expect(page.locator("#group")).to_contain_text("There is no group 'step 1'")
    await page.get_by_label("Group id").fill("step 1/2")
    await page.keyboard.press("Enter")
    cancel = page.get_by_role("button", name="Cancel")

    await cancel.press("Enter")  # a dialog that nobody handles is dismissed
    assert (await api.cohort("step 1/2"))["state"] == "collecting"
    page.once("dialog", lambda dialog: dialog.accept())
    await cancel.press("Enter")
    await expect(page.locator("#group .heading .badge")).to_have_text("cancelled")
    await page.keyboard.press("Escape")
    await expect(page.locator("#group")).to_be_hidden()
    assert page.url == f"{prefixed}/ui"


async def test_the_lists_show_more_and_other_states_on_request(page, api):
    await api.submit([plain(f"g{number}", ["a", "b"])[0] for number in range(12)])
    done = await api.scored("ab")
    await page.goto(f"{api.url}/ui")

    await expect(page.locator("#waiting .more")).to_contain_text("10 of 12")
    await page.get_by_role("button", name="Show more").click()
    await expect(page.locator("#waiting a")).to_have_count(12)
    await page.get_by_role("button", name="completed").click()
    await expect(page.locator("#finished")).to_contain_text("rewards {:.2f} to {:.2f}".format(*sorted(done["rewards"])))


async def test_it_asks_for_the_api_key_and_keeps_it_through_a_reload(page, api_with):
    api = api_with(api_key="secret")
    await page.goto(f"{api.url}/ui")

    await page.get_by_label("API key").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.locator("#unlock")).to_contain_text("refused that key")
    await page.get_by_label("API key").fill("secret")
    await page.keyboard.press("Enter")
    await expect(finding(page, "Store")).to_contain_text("Up")

    await page.reload()
    await expect(finding(page, "Store")).to_be_visible()
    assert "secret" not in page.url + await page.content()


async def test_a_judge_that_favours_the_first_position_shows_in_the_page_and_the_metrics(page, own_gateway, judge):
    api = own_gateway()
    await judge.set(always=verdict_text(5, 2, 1))
    await api.scored(map(str, range(32)))
    await page.goto(f"{api.url}/ui")

    await expect(finding(page, "Verdicts")).to_contain_text("SuspectFirst position wins: 100.0%.")
    await expect(page.locator(".sign.warn")).to_contain_text("The judge favours a position")
    await expect(page).to_have_title("Verdicts: Suspect · genrm-gateway")
    await assert_status_says_the_same(page, api)
    assert await api.metric("genrm_judge_health_ratio", sign="first_position_wins") == 1


async def test_it_tells_a_dead_judge_from_a_dead_store_and_a_dead_gateway(page, own_gateway, redis, judge):
    api = own_gateway(redis, judge_outage_timeout_s=600)
    await judge.set(always=503)
    await api.submit(plain("g", ["a", "b"]))
    await page.goto(f"{api.url}/ui")
    await expect(finding(page, "Judge")).to_contain_text("1 of 1 replica failing")
    await expect(page.locator("#judges")).to_contain_text("answered HTTP 503")
    await assert_status_says_the_same(page, api)

    redis.kill()
    await expect(page.locator("#outage")).to_contain_text(re.compile("Store: down.*figures below are old"))
    await asyncio.to_thread(redis.start)
    await expect(page.locator("#outage")).to_be_hidden()
    api.process.kill()
    await expect(page.locator("#outage")).to_contain_text("Gateway: down")


async def test_its_files_need_no_key_and_allow_no_other_source(api_with, http):
    api = api_with(api_key="secret")
    for path, media_type in {"/ui": "text/html", "/ui/app.js": "text/javascript", "/ui/style.css": "text/css"}.items():
        async with http.get(api.url + path) as reply:
            assert (reply.status, reply.content_type) == (200, media_type)
            policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert set(re.findall(r"-src ([^;]+)", policy)) == {"'none'", "'self'"}


@pytest.mark.parametrize("path", ["/ui/nothing.js", "/ui/../ui_routes.py", "/ui/..%2Fui_routes.py", "/ui/../v1/stats"])
async def test_nothing_but_its_files_is_served_under_it(api_with, path):
    status, body = await api_with(api_key="secret").get(path)
    assert (status, body["code"]) == (404, "not_found")


async def test_it_is_not_in_the_openapi_schema(api):
    assert '"/ui' not in json.dumps((await api.get("/openapi.json")).body)
