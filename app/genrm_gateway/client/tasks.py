"""Running coroutines side by side, and sharing one among several callers."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


async def all_of(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Their results in order. The first error stops the others and is raised as it is, not in an ExceptionGroup."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        for first in asyncio.as_completed(tasks):
            await first
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class SharedTask(Generic[T]):
    """A task that runs while any caller waits for it. Cancelling a caller stops it only if that was the last one."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._waiters: set[asyncio.Future[T]] = set()
        self._task = asyncio.create_task(coroutine)
        self._task.add_done_callback(self._answer_waiters)

    @property
    def can_join(self) -> bool:
        return not (self._task.done() or self._task.cancelling())

    async def wait(self, waiter: asyncio.Future[T] | None = None) -> T:
        """The task's result or error. A caller may bring a future, through which the task answers it sooner."""
        waiter = waiter or asyncio.get_running_loop().create_future()
        self._waiters.add(waiter)
        try:
            return await waiter
        finally:
            self._waiters.remove(waiter)
            if not self._waiters and self._task.cancel():
                await asyncio.wait([self._task])

    def _answer_waiters(self, task: asyncio.Task[T]) -> None:
        error = RuntimeError("A request of the client was cancelled.") if task.cancelled() else task.exception()
        for waiter in self._waiters:
            if waiter.done():
                continue
            if error:
                waiter.set_exception(error)
            else:
                waiter.set_result(task.result())
