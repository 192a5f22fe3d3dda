"""One thread pool per process, for kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from statquery.errors import StatqueryError

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_threads(threads: int | None) -> int:
    """`threads`, checked; by default the cores that this process may use."""
    if threads is None:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if not isinstance(threads, Integral) or threads < 1:
        raise StatqueryError(f"threads={threads!r} must be a whole number, at least 1.")
    return int(threads)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a pool inherited through a fork has no threads."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="statquery")


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> list[Result]:
    """`function` of each item, in order. The caller works too; an interrupt stops every thread."""
    helpers = min(count_threads(threads), len(items)) - 1 if len(items) > 1 else 0
    if not helpers:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]

    def work() -> None:
        try:
            for index in iter(lambda: _take(waiting), None):
                results[index] = function(items[index])
        finally:
            waiting.clear()

    futures = [_pool(os.getpid()).submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error
    return results


def _take(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside: the pool is the only parallelism,
    so results do not depend on the number of cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._controller: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._controller is None:
                from threadpoolctl import ThreadpoolController

                self._controller = ThreadpoolController()
            if not self._inside:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()
