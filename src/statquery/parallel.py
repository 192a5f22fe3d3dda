"""One thread pool per process, for kernels that release the GIL."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any

from statquery.errors import StatqueryError


def count_threads(threads: int | None) -> int:
    """`threads`, checked; by default the cores that this process may use."""
    if threads is None:
        return os.process_cpu_count() or 1
    if not isinstance(threads, Integral) or threads < 1:
        raise StatqueryError(f"threads={threads!r} must be a whole number, at least 1.")
    return int(threads)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a pool inherited through a fork has no threads.

    Each thread passes through `serial_blas` once, for the libraries that keep its own limit.
    """
    return ThreadPoolExecutor(256, "statquery", initializer=serial_blas()(lambda: None))


def thread_map[Item, Result](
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


@cache
def _blas(scipy_loaded: bool) -> Any:
    """The BLAS libraries in the process, looked for again once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _take_control() -> None:
    """threadpoolctl obeys only the first thread that limited OpenBLAS, unless told so."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)


_lock = threading.Lock()
_limits: list[Any] = []
_inside = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Holds BLAS to one thread while any caller is inside: the pool is the only parallelism,
    so results do not depend on the number of cores. Some libraries keep a limit for each thread,
    so every caller sets it."""
    global _inside
    with _lock:
        _take_control()
        _limits.append(_blas("scipy.linalg" in sys.modules).limit(limits=1))
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            _take_control()
            while _limits and not _inside:
                _limits.pop().restore_original_limits()
            _take_control()
