"""Redis behind TLS, behind Sentinel, and behind a proxy that loses things."""

import asyncio
import contextlib
import subprocess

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


class LossyProxy:
    """Cuts the connection in place of the next reply that holds each of `lose`. With `deaf`, drops all news."""

    def __init__(self, target, lose=(), deaf=False):
        self.target, self.lose, self.deaf = target, list(lose), deaf
        self._writers = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"redis://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.close()

    async def _serve(self, reader, writer):
        replies, commands = await asyncio.open_connection("127.0.0.1", self.target.port)
        self._writers += [writer, commands]
        await asyncio.gather(self._pump(reader, commands, False), self._pump(replies, writer, True))

    async def _pump(self, reader, writer, lossy):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**20):
                if lossy and (word := next((word for word in self.lose if word in data), None)):
                    self.lose.remove(word)
                    return
                if not (lossy and self.deaf and b"$7\r\nmessage" in data):
                    writer.write(data)
