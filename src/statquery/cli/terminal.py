"""What the command prints. Users' text is shown, and never obeyed by the terminal."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from statquery.atomic import write_stdout

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PASSWORD = re.compile(r"(?<=://)([^:/\s]*:)\S*(?=@)|(\bpassword\s*=\s*)[^&\s]+")


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str) -> None:
    write_stdout(f"{harmless(text)}\n".encode(sys.stdout.encoding, "backslashreplace"))


def say_exactly(text: str) -> None:
    """For a program's eyes: unchanged and in UTF-8, unless it goes to a terminal."""
    if sys.stdout.isatty():
        return say(text)
    write_stdout(f"{text}\n".encode())


def remark(*lines: str) -> None:
    """Write to standard error, without the password of any address that was typed."""
    for line in lines:
        hidden = _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", line)
        print(harmless(hidden), file=sys.stderr, flush=True)


def answer(as_json: bool, facts: Mapping[str, Any], text: str) -> None:
    say(json.dumps(_plain(facts)) if as_json else text)


def _plain(value: Any) -> Any:
    """What JSON can hold. A figure that is not finite becomes null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)


def aligned(rows: Iterable[Sequence[str]]) -> str:
    """Rows as columns of text: the first flush left, the others flush right."""
    rows = list(rows)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([r[0].ljust(first), *map(str.rjust, r[1:], widths, strict=True)]) for r in rows
    )


@contextmanager
def working(progress: bool | None) -> Iterator[None]:
    """Show a bar on long work, and say so if numba finds nothing in its cache."""
    from numba.core import event

    from statquery.progress import showing

    class Notice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                remark("Compiling for this machine. This takes some seconds, and happens once.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()), showing(progress):
        yield
