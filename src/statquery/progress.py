"""A progress bar on standard error, which appears only once work has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

QUIET_SECONDS = 0.5
_listener: ContextVar[Callable[[str, float | None], None] | None] = ContextVar("bar", default=None)


def advance(stage: str, share: float | None = None) -> None:
    """Say what is being done, and how much of it is done if that is known."""
    if listener := _listener.get():
        listener(stage, share)


@contextmanager
def showing(progress: bool | None) -> Iterator[None]:
    """Show what `advance` reports inside the block; by default only on a terminal."""
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    if not progress or _listener.get():
        yield
        return
    start = time.monotonic()

    @cache
    def bar() -> tuple[Any, Any]:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        console = Console(stderr=True)
        shown = Progress(
            *columns, console=console, transient=console.is_terminal, redirect_stdout=False
        )
        return stack.enter_context(shown), shown.add_task("", total=1)

    def listen(stage: str, share: float | None) -> None:
        if time.monotonic() - start > QUIET_SECONDS:
            shown, task = bar()
            shown.update(task, description=stage, completed=min(share or 0, 0.99))

    with ExitStack() as stack:
        stack.callback(_listener.reset, _listener.set(listen))
        yield
