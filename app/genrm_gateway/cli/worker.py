"""What each serving process does for itself before it takes requests."""

import gc
import multiprocessing
import os
import signal
import threading

from starlette.types import ASGIApp

from genrm_gateway.api.app import create_app
from genrm_gateway.cli.logs import configure_logs
from genrm_gateway.settings import Settings


def worker_app(settings: Settings, redis_url: str) -> ASGIApp:
    configure_logs(settings.log_level, settings.log_format)
    _stop_with_parent()
    app = create_app(settings, redis_url)
    # Waiting rows are many, long-lived and hold no garbage, and a full collection over them stalls every request.
    gc.freeze()
    gc.set_threshold(100_000, 4, 50)
    return app


def _stop_with_parent() -> None:
    """Workers that outlived a killed `serve` would keep its port from the next one."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def watch() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
