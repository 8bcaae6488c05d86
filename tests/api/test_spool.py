"""The memory budget, for rows that wait and replies that nobody reads, and the disk behind it."""

import asyncio
import json
import socket
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genrm_gateway.api.spool import HeldBytes, Spool
from tests.rig import processes
from tests.rig.http import Api, cohort_path, rewards, until
from tests.rig.rows import cohort, expected

MIB = 2**20
MORE_THAN_A_SOCKET_HOLDS = 6 * MIB


def padded(rows, size):
    """Large by what is echoed and never stored, as token arrays are. Every stretch of the padding is different."""
    padding = "".join(f"{number:07x}," for number in range(size // 8))
    return [row | {"response": row["response"] | {"padding": padding}} for row in rows]


class LateReader:
    """Sends a request, and reads nothing until asked to."""

    @classmethod
    async def send(cls, api, body, start="POST /verify"):
        self, data = cls(), json.dumps(body).encode()
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        self.socket.setblocking(False)
        loop, head = asyncio.get_running_loop(), f"{start} HTTP/1.1\r\ncontent-length: {len(data)}\r\n\r\n"
        await loop.sock_connect(self.socket, ("127.0.0.1", api.process.port))
        await loop.sock_sendall(self.socket, head.encode() + data)
        return self

    def reply_has_begun(self):
        try:
            return self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False

    async def read(self):
        reader, writer = await asyncio.open_connection(sock=self.socket)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
        writer.close()
        return json.loads(body)


async def unread_replies(api, rows):
    readers = [await LateReader.send(api, row) for row in rows]
    await until(lambda: all(reader.reply_has_begun() for reader in readers))
    return readers


async def held(api):
    return [await api.metric("genrm_waiting_bytes", place=place) for place in ("memory", "file")]


async def until_nothing_is_held(api):
    async def nothing_is_held():
        return await held(api) == [0, 0]

    await until(nothing_is_held)


@given(st.lists(st.binary(max_size=40)), st.integers(0, 200), st.data())
def test_any_range_reads_back_wherever_it_is_held(tmp_path_factory, chunks, budget, data):
    spool = Spool(tmp_path_factory.getbasetemp(), budget)
    ours, other, whole = HeldBytes(spool), HeldBytes(spool), b"".join(chunks)
    for chunk in chunks:
        ours.add(chunk)
        other.add(b"between")
    start, end = sorted(data.draw(st.integers(0, len(whole))) for _ in range(2))
    assert (ours.read_range(start, end), ours.read()) == (whole[start:end], whole)
    ours.release()
    other.release()
    assert spool.free == budget


@pytest.mark.parametrize("settings", [{}, {"waiting_memory_mb": 0}])
@pytest.mark.parametrize("size", [40_000, 300_000])
async def test_large_replies_come_whole_on_a_connection_that_is_used_again(api_with, settings, size):
    api = api_with(**settings)
    for rows in (padded(cohort(), size), padded(cohort(prompt="Why? " * 10_000), size)):
        replies = await api.verify_all(rows)
        assert rewards(replies) == expected(rows)
        assert [reply.body["response"] for reply in replies] == [row["response"] for row in rows]
    await until_nothing_is_held(api)


@pytest.mark.parametrize("size", [80_000, 400_000])
async def test_a_client_that_goes_after_a_large_row_frees_it(api, size):
    (await api.park(*padded(cohort()[:1], size)))[0].cancel()
    await until_nothing_is_held(api)


async def test_an_unread_reply_of_another_route_waits_in_a_file_too(api_with):
    api, texts = api_with(waiting_memory_mb=0, keep_texts_mb=32), [letter * 5 * MIB for letter in "ab"]
    reader = await LateReader.send(api, {}, f"GET {cohort_path((await api.scored(texts))['group_id'])}/texts")
    await until(reader.reply_has_begun)
    in_memory, in_files = await held(api)
    assert (in_memory < MIB, in_files > 10 * MIB) == (True, True)
    assert (await reader.read())["answers"] == texts
    await until_nothing_is_held(api)


async def test_an_unread_reply_counts_until_it_is_read_or_its_client_goes(api):
    rows = padded(cohort(size=2, extra={"_ng_group_size": 2}), MORE_THAN_A_SOCKET_HOLDS)
    reads, leaves = await unread_replies(api, rows)
    assert (await held(api))[0] > 2 * MORE_THAN_A_SOCKET_HOLDS
    leaves.socket.close()
    assert (await reads.read())["response"] == rows[0]["response"]
    await until_nothing_is_held(api)


@pytest.mark.parametrize("judge_script", [{}, {"always": 404}])
async def test_unread_replies_past_the_budget_wait_in_files_and_block_no_other(api_with, judge, judge_script):
    await judge.set(**judge_script)
    api = api_with(waiting_memory_mb=0)
    rows = padded(cohort(prompt="Why? " * 10_000), MORE_THAN_A_SOCKET_HOLDS)
    readers = await unread_replies(api, rows)
    in_memory, in_files = await held(api)
    assert in_memory < 9 * MIB
    assert 3 * MORE_THAN_A_SOCKET_HOLDS < in_files < 4 * MORE_THAN_A_SOCKET_HOLDS, "each row is written only once"
    read_at_once = await api.verify(rows[3])
    readers[1].socket.close()
    assert await readers[3].read() == read_at_once.body
    for index in (0, 2):
        reply = await readers[index].read()
        assert reply | {name: rows[index][name] for name in ("response", "responses_create_params")} == reply
    await until_nothing_is_held(api)
    assert "ASGI callable" not in api.process.log()


async def test_at_shutdown_a_reply_is_finished_for_a_client_that_reads_and_dropped_for_one_that_does_not(own_gateway):
    api, rows = own_gateway(waiting_memory_mb=0), padded(cohort(), MORE_THAN_A_SOCKET_HOLDS)
    readers = await unread_replies(api, rows)
    api.process.child.terminate()
    assert (await readers[3].read())["reward"] == expected(rows)[3]
    assert await asyncio.to_thread(api.process.child.wait, 30) == 0
    assert "graceful shutdown exceeded" not in api.process.log()
    for reader in readers:
        reader.socket.close()


@pytest.fixture
def on_small_disk(http, judge_process, judge, tmp_path):
    """A gateway with two workers whose data_dir is 24 MiB of memory, which ends with it."""
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"', str(tmp_path)]
    if subprocess.run(["env", *mount, "true"], capture_output=True).returncode:
        pytest.skip("needs user and mount namespaces")
    settings = {"num_rollouts_per_prompt": 4, "workers": 2, "waiting_memory_mb": 1}
    process = processes.gateway(judge_process, data_dir=str(tmp_path / "data"), **settings)
    process.command[:0] = mount
    with process:
        yield Api(http, process), Path(f"/proc/{process.child.pid}/root{tmp_path}")


async def test_spilled_rows_leave_the_store_room_and_it_recovers_from_a_disk_that_others_filled(on_small_disk):
    api, disk = on_small_disk
    groups = [padded(cohort(), 2 * MIB) for _ in range(5)]
    waiting = await api.park(*(row for rows in groups for row in rows[:3]))
    assert 0 < (await held(api))[1] <= 14 * MIB
    assert (await api.scored([letter * 200_000 for letter in "abcd"]))["state"] == "completed"

    assert disk.stat().st_dev != disk.parent.stat().st_dev, "only the small disk may be filled"
    with pytest.raises(OSError, match="No space"):
        (disk / "other").write_bytes(bytes(24 * MIB))
    late = cohort(prompt="Why? " * 10_000)
    waiting += [asyncio.create_task(api.verify(row)) for row in late[:3]]
    await until(lambda: "MISCONF" in api.process.log())
    (disk / "other").unlink()

    await api.verify_all([rows[3] for rows in (*groups, late)])
    assert rewards(await asyncio.gather(*waiting)) == [one for rows in (*groups, late) for one in expected(rows)[:3]]
