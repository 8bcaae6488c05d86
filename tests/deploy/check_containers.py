"""The Dockerfile and docker-compose.yml, short of an engine. `make test-deploy` runs this, and `make test` does not."""

import json
import os
import shlex
import subprocess

import pytest

from tests.deploy.image import Image
from tests.rig import processes
from tests.rig.http import Api, rewards, until
from tests.rig.rows import cohort, expected, new_id, plain


def compose_services(*profiles, **env):
    flags = [word for profile in profiles for word in ("--profile", profile)]
    command = [*shlex.split(os.environ["COMPOSE"]), *flags, "config", "--format", "json"]
    text = subprocess.check_output(command, cwd=processes.ROOT, env=processes.clean_environment(**env), text=True)
    return json.loads(text.replace("$$", "$"))["services"]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    image = Image(tmp_path_factory.mktemp("image"))
    image.build()
    return image


@pytest.mark.parametrize(
    ("profiles", "services"),
    [
        ([], {"gateway", "redis"}),
        (["demo"], {"demo"}),
        (["vllm"], {"gateway", "redis", "judge"}),
        (["trainer"], {"gateway", "redis", "trainer"}),
    ],
)
def test_each_profile_starts_its_services(profiles, services):
    assert set(compose_services(*profiles)) == services


async def test_the_image_serves_alone_and_stops_cleanly(image, http, judge):
    assert int(image.final["USER"]) > 0
    with image.container(GENRM_JUDGE_URLS=f"{judge.url}/v1") as container:
        assert image.is_healthy(container)
        rows = cohort(size=16)
        assert rewards(await Api(http, container).verify_all(rows)) == expected(rows)
        assert container.stop() == 0
        assert not image.is_healthy(container)


async def test_composes_gateway_is_healthy_while_its_redis_runs(image, http, judge):
    services = compose_services(GENRM_JUDGE_URLS=f"{judge.url}/v1")
    with processes.redis(*services["redis"]["command"][1:]) as redis:
        env = services["gateway"]["environment"] | {"GENRM_REDIS_URL": redis.url}
        with image.container(**env) as container:
            rows = cohort(size=16)
            assert rewards(await Api(http, container).verify_all(rows)) == expected(rows)
            assert image.is_healthy(container)
            redis.kill()
            assert not image.is_healthy(container)


async def test_composes_demo_stays_up_and_scores(image, http):
    with image.container(compose_services("demo")["demo"]["command"]) as container:
        await until(lambda: "curl" in container.log())
        assert (await Api(http, container).scored(["two", "three"]))["state"] == "completed"
        assert image.is_healthy(container)


@pytest.mark.parametrize(("key", "starts"), [("secret", True), ("wrong", False)])
async def test_composes_trainer_starts_only_after_a_reset(key, starts, api_with):
    api, signed = api_with(api_key="secret"), {"authorization": "Bearer secret"}
    await api.post("/v1/rollouts", {"rows": plain(group := new_id(), ["two", "three"])[:1]}, headers=signed)
    trainer = compose_services("trainer", GENRM_API_KEY=key)["trainer"]
    env = trainer["environment"] | {"GENRM_GATEWAY_HOST": "127.0.0.1", "GENRM_PORT": str(api.process.port)}
    result = subprocess.run([*trainer["entrypoint"], "echo", "in training"], env=os.environ | env, capture_output=True)
    assert (result.stdout == b"in training\n") is starts
    assert (await api.get(f"/v1/groups/{group}", headers=signed)).status == (404 if starts else 200)
