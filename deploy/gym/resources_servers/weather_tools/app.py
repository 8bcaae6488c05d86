"""An example of an environment that has tools of its own, and gets its rewards from the gateway.

Gym's agent sends tool calls and /verify to the same server. So this one answers the tools, and passes /verify on.
"""

from fastapi import FastAPI
from nemo_gym.base_resources_server import BaseVerifyRequest, BaseVerifyResponse, SimpleResourcesServer
from nemo_gym.server_utils import get_response_json, raise_for_status
from pydantic import BaseModel, ConfigDict

GATEWAY = "genrm_compare_resources_server"  # its name in overlay.yaml


class Row(BaseVerifyRequest):
    model_config = ConfigDict(extra="allow")  # keeps the row's identity and its agent_ref, which picks the profile


class ScoredRow(BaseVerifyResponse):
    model_config = ConfigDict(extra="allow")


class Place(BaseModel):
    city: str


class WeatherTools(SimpleResourcesServer):
    def setup_webserver(self) -> FastAPI:
        app = super().setup_webserver()
        app.post("/get_weather")(self.get_weather)
        return app

    async def get_weather(self, place: Place) -> dict[str, str]:
        return {"city": place.city, "sky": "rain"}

    async def verify(self, body: Row) -> ScoredRow:
        reply = await self.server_client.post(GATEWAY, "/verify", json=body.model_dump(mode="json"))
        await raise_for_status(reply)
        return ScoredRow.model_validate(await get_response_json(reply))


if __name__ == "__main__":
    WeatherTools.run_webserver()
