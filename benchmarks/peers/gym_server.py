"""NeMo Gym's genrm_compare, alone: `python gym_server.py PORT JUDGE_ORIGIN GROUP_SIZE`, with Gym's own Python.

It gets the middleware and the event loop that Gym gives it, and needs no head server.
"""

import sys

import uvicorn
import uvloop
from nemo_gym import server_utils
from omegaconf import OmegaConf
from resources_servers.genrm_compare.app import GenRMCompareConfig, GenRMCompareResourcesServer


async def serve(port: int, judge_origin: str, group_size: int) -> None:
    client = server_utils.ServerClient.model_construct(global_config_dict=OmegaConf.create({}))
    client._server_base_urls["judge"] = judge_origin
    config = GenRMCompareConfig(
        host="127.0.0.1",
        port=port,
        entrypoint="app.py",
        domain="rlhf",
        genrm_model_server={"type": "responses_api_models", "name": "judge"},
        genrm_responses_create_params={"input": []},
        num_rollouts_per_prompt=group_size,
    )
    server = GenRMCompareResourcesServer(config=config, server_client=client)
    app = server.setup_webserver()
    server.setup_liveness(app)
    server.setup_exception_middleware(app)
    server.setup_cancellation_middleware(app)
    server_utils.set_global_aiohttp_client(server_utils.GlobalAIOHTTPAsyncClientConfig())
    options = {"http": "httptools", "access_log": False, "log_level": "warning", "timeout_keep_alive": 30}
    await uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=port, backlog=16384, **options)).serve()


if __name__ == "__main__":
    port, judge_origin, group_size = sys.argv[1:]
    del sys.argv[1:]  # Gym would read them as Hydra overrides
    uvloop.run(serve(int(port), judge_origin, int(group_size)))
