"""The ASGI application of one process."""

import contextlib
import functools
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp, Lifespan

from genrm_gateway.api import cohort_routes, gym_routes, status_routes, ui_routes
from genrm_gateway.api.errors import install_handlers
from genrm_gateway.api.front import Front
from genrm_gateway.api.openapi import document
from genrm_gateway.api.requests import MIB
from genrm_gateway.api.spool import Spool
from genrm_gateway.api.verify import Verify
from genrm_gateway.cohorts.gateway import Gateway
from genrm_gateway.settings import Settings


def create_app(settings: Settings, redis_url: str) -> ASGIApp:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        gateway = Gateway(settings, redis_url)
        spool = Spool(settings.folder, settings.waiting_memory_mb * MIB / settings.workers)
        async with gateway.running():
            yield {"gateway": gateway, "spool": spool}

    verify, app = Verify(), routed_app(lifespan)
    # Front takes POST /verify before the router sees it. This entry gives the other methods their 405.
    app.router.add_route("/verify", verify, methods=["POST"], include_in_schema=False)  # type: ignore[arg-type]
    return Front(app, verify, settings.api_key.get_secret_value() if settings.api_key else None)


def routed_app(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    app = FastAPI(
        title="genrm-gateway",
        version=status_routes.VERSION,
        description="Rollout rows in, rewards out. Gym's routes are also served under `/ng-rollout/{id}/`.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for routes in (gym_routes, cohort_routes, status_routes, ui_routes):
        app.include_router(routes.router)
    install_handlers(app)
    app.openapi = functools.cache(lambda: document(app))  # type: ignore[method-assign]
    return app
