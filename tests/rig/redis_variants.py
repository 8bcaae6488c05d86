"""Redis behind TLS, Sentinel, a slow link or a proxy that loses things, and Redis that refuses writes."""

import asyncio
import contextlib
import subprocess
import time

import redis

from genrm_gateway.store.embedded import find_server
from tests.rig.processes import Process


def client(process, **options):
    return redis.Redis("127.0.0.1", process.port, protocol=2, decode_responses=True, **options)


def tls_redis(password):
    def command(p):
        key, certificate = p.folder / "key.pem", p.folder / "certificate.pem"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
        subprocess.run([*request, "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"], capture_output=True)
        p.url = f"rediss://:{password}@127.0.0.1:{p.port}/1?ssl_ca_certs={certificate}"
        tls = ["--tls-port", p.port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
        return [find_server(), "--bind", "127.0.0.1", "--port", 0, *tls, "--requirepass", password]

    return Process(command, None)


def sentinel(primary, password, own_password):
    def command(p):
        lines = [
            f"bind 127.0.0.1\nport {p.port}\nrequirepass {own_password}",
            f"sentinel monitor run 127.0.0.1 {primary.port} 1",
            f"sentinel auth-pass run {password}",
            "sentinel down-after-milliseconds run 1500",
            "sentinel failover-timeout run 4000",
        ]
        (p.folder / "sentinel.conf").write_text("\n".join(lines))
        p.url = f"redis+sentinel://:{password}@127.0.0.1:{p.port}/run?sentinel_password={own_password}"
        return [find_server(), p.folder / "sentinel.conf", "--sentinel"]

    return Process(command, None)


@contextlib.contextmanager
def refuse_writes(process):
    """Redis answers reads and refuses writes, as a primary does that has too few replicas."""
    with client(process) as admin:
        admin.config_set("min-replicas-to-write", 1)
    try:
        yield
    finally:
        with client(process) as admin:
            admin.config_set("min-replicas-to-write", 0)


class _Proxy:
    """Stands between a gateway and the Redis process `target`. It runs on the test's event loop."""

    def __init__(self, target):
        self.target = target
        self._writers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.close()

    async def _serve(self, commands, to_gateway):
        # Python 3.11 logs a traceback for a handler that is cancelled when the loop closes.
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(to_gateway):
            replies, to_redis = await asyncio.open_connection("127.0.0.1", self.target.port)
            self._writers |= {to_gateway, to_redis}
            await asyncio.gather(self._pump(commands, to_redis, "up"), self._pump(replies, to_gateway, "down"))
            self._writers -= {to_gateway, to_redis}

    async def _pump(self, reader, writer, direction):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            await self._forward(reader, writer, direction)


class LossyProxy(_Proxy):
    """Cuts the connection in place of the next reply that holds each of `lose`. With `deaf`, drops all that is
    published."""

    def __init__(self, target, lose=(), deaf=False):
        super().__init__(target)
        self.lose, self.deaf = list(lose), deaf

    async def _forward(self, reader, writer, direction):
        lossy = direction == "down"
        while data := await reader.read(2**20):
            if lossy and (word := next((word for word in self.lose if word in data), None)):
                self.lose.remove(word)
                return
            if not (lossy and self.deaf and b"$7\r\nmessage" in data):
                writer.write(data)


class SlowLink(_Proxy):
    """Carries `up` bytes a second to Redis and `down` from it, shared by all connections. None is no limit.

    Both can be changed while it runs. `carried` counts the bytes in each direction.
    """

    def __init__(self, target, up=None, down=None):
        super().__init__(target)
        self.up, self.down = up, down
        self.carried = {"up": 0, "down": 0}
        self._busy_until = {"up": 0.0, "down": 0.0}

    def stall(self, seconds):
        """Carry nothing in either direction for this long."""
        for direction, busy_until in self._busy_until.items():
            self._busy_until[direction] = max(busy_until, time.monotonic() + seconds)

    async def _forward(self, reader, writer, direction):
        while data := await reader.read(2**16):
            rate, now = getattr(self, direction), time.monotonic()
            # The 10 ms of credit make up for sleeps that overshoot, which would leave the link slower than asked.
            arrives_at = max(self._busy_until[direction], now - 0.01) + (len(data) / rate if rate else 0)
            self._busy_until[direction] = arrives_at
            if arrives_at > now:
                await asyncio.sleep(arrives_at - now)
            self.carried[direction] += len(data)
            writer.write(data)
            await writer.drain()
