"""Addresses, headers and proxies: sent as given, and never shown."""

import base64

import pytest
from pydantic import ValidationError

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge_settings import JudgeSettings
from tests.judge.scripted import SCORES, error

SECRET = 's3cr3t/"k3y'
IN_A_URL = "s3cr3t%2F%22k3y"
LOGIN = base64.b64encode(f"me:{SECRET}".encode()).decode()


def echoes(status):
    return lambda call: error(status, f"{SECRET} {call.path} {' '.join(call.headers.values())}")(call)


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("", "/v1/chat/completions"),
        ("/?a=1", "/v1/chat/completions?a=1"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/deployments/x?version=1&sig=a%2Fb%3D,c/", "/deployments/x/chat/completions?version=1&sig=a%2Fb%3D,c/"),
    ],
)
async def test_a_base_url_is_used_as_given(replica, asking, given, used):
    judge = await replica()
    await (await asking(judge_urls=judge.url.removesuffix("/v1") + given))()
    assert (judge.calls[0].path, judge.listings[0].path) == (used, used.replace("chat/completions", "models"))


async def test_urls_that_differ_only_in_secrets_get_distinct_safe_names(replica, asking):
    url = (await replica()).url
    ask = await asking(judge_urls=[f"{url}?key=one", f"{url}?key=two", url.replace("//", "//me:three@")])
    assert [each.url for each in ask.judges.replicas] == [url, f"{url}#2", f"{url}#3"]


@pytest.mark.parametrize("status", [200, 401, 503])
@pytest.mark.parametrize("place", ["key", "header", "bearer", "login", "query", "proxy"])
async def test_a_secret_is_sent_and_never_shown_even_if_the_judge_echoes_it(replica, asking, caplog, place, status):
    judge = await replica(echoes(status))
    with_login = judge.url.replace("//", f"//me:{IN_A_URL}@")
    settings, header, value = {
        "key": ({"judge_api_key": SECRET}, "authorization", f"Bearer {SECRET}"),
        "header": ({"judge_headers": {"Api-Key": SECRET}}, "api-key", SECRET),
        "bearer": ({"judge_headers": {"Authorization": f"Token {SECRET}"}}, "authorization", f"Token {SECRET}"),
        "login": ({"judge_urls": [with_login]}, "authorization", f"Basic {LOGIN}"),
        "query": ({"judge_urls": [f"{judge.url}?key={IN_A_URL}"]}, "authorization", None),
        "proxy": ({"judge_proxy": with_login.removesuffix("/v1")}, "proxy-authorization", f"Basic {LOGIN}"),
    }[place]
    with pytest.raises(JudgeFailed) as failed:
        await (await asking(judge, judge_outage_timeout_s=0, **settings))()
    assert judge.calls[0].headers.get(header) == judge.listings[0].headers.get(header) == value
    assert "***" in failed.value.quote
    assert [secret for secret in ("s3cr3t", LOGIN) if secret in failed.value.detail + caplog.text] == []


async def test_a_proxy_carries_every_request_and_is_named_but_not_shown_when_it_is_down(replica, asking):
    judge, proxy = await replica(), await replica()
    ask = await asking(judge, judge_proxy=proxy.url.removesuffix("/v1"), judge_outage_timeout_s=0)
    assert (await ask.scores(1), judge.calls + judge.listings) == ([SCORES], [])
    await proxy.stop()
    with pytest.raises(JudgeFailed):
        await ask()  # may meet the connection that was open
    with pytest.raises(JudgeFailed, match="judge_proxy: Connection refused") as failed:
        await ask()
    assert str(proxy.port) not in failed.value.detail


async def test_https_to_a_plain_port_is_named_as_a_tls_failure(replica, asking):
    url = (await replica()).url.replace("http:", "https:")
    with pytest.raises(JudgeFailed, match="TLS"):
        await (await asking(judge_urls=[url], judge_model="judge", judge_outage_timeout_s=0))()


def test_lists_and_mappings_may_come_as_text():
    settings = JudgeSettings(
        judge_urls="http://a/v1?x=1,2,http://b:1, http://c/v1/\nhttp://c/v1", judge_headers='{"a": "b"}', judge_proxy=""
    )
    assert settings.judge_urls == ["http://a/v1?x=1,2", "http://b:1/v1", "http://c/v1"]
    assert (settings.judge_headers["a"].get_secret_value(), settings.judge_proxy) == ("b", None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("judge_urls", [url])
            for url in (
                "s3cr3t:80",
                "http://a:s3cr3t/v1",
                "http://a/v1#s3cr3t",
                "http://a?s3cr3t=é",
                "http://s3cr3t..a",
            )
        ),
        ("judge_headers", "api-key: s3cr3t"),
        ("judge_headers", {"api-key: s3cr3t": ""}),
        ("judge_headers", {"api-key": "s3cr3t\r\nhost: b"}),
        ("judge_headers", {"api-key": "s3cr3t", "API-Key": "b"}),
        ("judge_headers", {"Content-Length": "1"}),
        ("judge_headers", {"version": 1.10}),
        ("judge_proxy", "socks5://me:s3cr3t@a:1080"),
        ("judge_proxy", "http://me:s3cr3t%E2%82%AC@a:1080"),
    ],
)
def test_a_wrong_address_or_header_is_refused_without_being_shown(name, value):
    with pytest.raises(ValidationError, match=name) as refused:
        JudgeSettings(**{name: value})
    assert "s3cr3t" not in str(refused.value)
