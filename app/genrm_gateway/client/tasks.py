"""Running coroutines side by side."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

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
