"""How connections end at shutdown."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class DropAtShutdown(HttpToolsProtocol):
    """Gym retries a dropped connection for ever, and aborts its run on any status. It does not retry half a body."""

    def shutdown(self) -> None:
        if self.cycle is not None and not self.cycle.response_started:
            self.cycle.disconnected = True
            self.transport.close()
        else:
            super().shutdown()
