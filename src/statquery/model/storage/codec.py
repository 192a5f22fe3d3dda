"""Dataclasses as JSON beside a run of raw arrays, and back. Type hints say what a field may hold.

A JSON list is a tuple, and a JSON object names its type under "@".
"""

import datetime
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from statquery.errors import StatqueryError
from statquery.features.labels import MAX_CLASSES
from statquery.model.storage.migration import migrate
from statquery.node import NODES

MAX_DEPTH = 200
MAX_OBJECTS = 2_000_000
MAX_LABEL_LENGTH = 10_000
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep. Fit a smaller model."
DTYPES = {np.dtype(code).name: np.dtype(f"<{code}") for code in "?bhiqBHIQefd"}
SCALARS = {str, int, float, bool, type(None)}

# What else a class label can be: how to write it as text, and how to read it.
LABELS: dict[type, tuple[Callable[[Any], str], Callable[[Any], Any]]] = {
    datetime.datetime: (str, datetime.datetime.fromisoformat),
    datetime.date: (str, datetime.date.fromisoformat),
    datetime.time: (str, datetime.time.fromisoformat),
    datetime.timedelta: (
        lambda span: str(span // datetime.timedelta.resolution),
        lambda text: int(text) * datetime.timedelta.resolution,
    ),
    Decimal: (str, Decimal),
    bytes: (bytes.hex, bytes.fromhex),
}
_READERS = {kind.__name__: read for kind, (_, read) in LABELS.items()}


def encode(record: Any) -> tuple[bytes, bytes]:
    arrays, known = bytearray(), _record_types(type(record))

    def plain(value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise StatqueryError(TOO_DEEP)
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple | list | range):
            simple = set(map(type, value)) <= SCALARS
            return list(value) if simple else [plain(member, depth) for member in value]
        if isinstance(value, np.ndarray) and value.dtype.name in DTYPES:
            arrays.extend(value.astype(DTYPES[value.dtype.name], copy=False).tobytes())
            return {"@": "array", "dtype": value.dtype.name, "shape": value.shape}
        if isinstance(value, np.ndarray):
            return {"@": "labels", "items": plain(_labels(value.tolist()).tolist(), depth)}
        if known.get(type(value).__name__) is type(value):
            kind: type = type(value)
            out = {"@": kind.__name__}
            for name in _hints(kind):
                out[name] = plain(getattr(value, name), depth + 1)
            return out
        if isinstance(value, Mapping):
            return {"@": "mapping", "items": plain(list(value.items()), depth)}
        for kind, (spell, _) in LABELS.items():
            if isinstance(value, kind):
                return {"@": kind.__name__, "text": spell(value)}
        raise StatqueryError(f"a model file cannot hold a {type(value).__name__}.")

    text = json.dumps(plain(record, 0), separators=(",", ":")).encode()
    _check_count(text)
    return text, bytes(arrays)


def decode[Record](text: bytes, arrays: bytes, kind: type[Record], version: int) -> Record:
    _check_count(text)
    try:
        record = _build(migrate(unpack(text, arrays), version), _record_types(kind))
    except RecursionError as error:
        raise StatqueryError(TOO_DEEP) from error
    except StatqueryError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise malformed(f"{type(error).__name__} {str(error)[:100]!r}") from error
    if not isinstance(record, kind):
        raise malformed("it holds something other than one model")
    return record


def unpack(text: bytes, arrays: bytes) -> Any:
    """The JSON, with arrays in place of their descriptions. They come in the order written."""
    offset = 0

    def attach(found: dict[str, Any]) -> Any:
        nonlocal offset
        if found["@"] != "array":
            return found
        dtype, shape = found["dtype"], found["shape"]
        if len(shape) > 4 or not all(type(n) is int and 0 <= n <= 1 << 31 for n in shape):
            raise malformed("an array has no shape")
        flat = np.frombuffer(arrays, DTYPES[dtype], math.prod(shape), offset)
        offset += flat.nbytes
        return (flat.view(np.uint8) != 0 if dtype == "bool" else flat.astype(dtype)).reshape(shape)

    tree = json.loads(text, object_hook=attach, parse_int=_whole)
    if offset != len(arrays):
        raise malformed("it has numbers that belong to nothing")
    return tree


def malformed(what: str) -> StatqueryError:
    return StatqueryError(f"it is malformed ({what}). Fit and save the model again.")


def _check_count(text: bytes) -> None:
    if (count := text.count(b"{") + text.count(b"[")) > MAX_OBJECTS:
        raise StatqueryError(
            f"it has {count:,} parts; the limit is {MAX_OBJECTS:,}. Fit a smaller model."
        )


def _build(value: Any, known: Mapping[str, type]) -> Any:
    if type(value) is list:
        simple = set(map(type, value)) <= SCALARS
        return tuple(value if simple else [_build(member, known) for member in value])
    if type(value) is not dict:
        return value
    name, found = value["@"], {}
    for key in value.keys() - {"@"}:
        found[key] = _build(value[key], known)
    if name in ("labels", "mapping"):
        return (_labels if name == "labels" else dict)(found["items"])
    if name in _READERS:
        return _READERS[name](found["text"])
    hints = _hints(known[name])
    for key in (key for key in found if not _conforms(found[key], hints[key])):
        raise malformed(f"{name}.{key} has the wrong type")
    return known[name](**found)


def _whole(digits: str) -> int:
    """Refuses what no float can hold."""
    if len(digits) > 300:
        raise malformed("a number is too long")
    return int(digits)


def _labels(items: Any) -> np.ndarray:
    if len(items) > MAX_CLASSES or any(len(str(item)) > MAX_LABEL_LENGTH for item in items):
        raise StatqueryError(
            f"it has more than {MAX_CLASSES} classes, or one of over {MAX_LABEL_LENGTH:,} letters."
        )
    if not all(isinstance(item, (str, int, float, *LABELS)) for item in items):
        raise malformed("a class is no number, text or date")
    return np.array(items, None if set(map(type, items)) in ({str}, {bytes}) else object)


def _conforms(value: Any, hint: Any) -> bool:
    origin, inner = get_origin(hint), get_args(hint)
    if origin is None:
        return hint is Any or isinstance(value, (int, float) if hint is float else hint)
    if origin is Literal:
        return isinstance(value, str) and value in inner
    if origin is Union:
        return any(_conforms(value, option) for option in inner)
    if issubclass(origin, Mapping):
        return isinstance(value, dict) and _all(value, inner[0]) and _all(value.values(), inner[1])
    if not isinstance(value, tuple):
        return False
    if origin is tuple and inner[-1] is not ...:
        return len(value) == len(inner) and all(map(_conforms, value, inner, strict=True))
    return _all(value, inner[0])


def _all(values: Any, hint: Any) -> bool:
    if get_origin(hint) is None:  # then one value speaks for all of its type
        values = dict(zip(map(type, values), values, strict=True)).values()
    return all(_conforms(value, hint) for value in values)


@cache
def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _record_types(root: type) -> dict[str, type]:
    """The dataclasses that `root`'s hints lead to, with their kinds in `expressions`."""
    found: dict[str, type] = {}
    expressions = [n for n in NODES.values() if n.__module__.startswith("statquery.expressions.")]
    waiting: list[Any] = [root]
    while waiting:
        hint = waiting.pop()
        waiting += get_args(hint)
        if isinstance(hint, type) and is_dataclass(hint) and hint.__name__ not in found:
            found[hint.__name__] = hint
            waiting += _hints(hint).values()
            waiting += [node for node in expressions if issubclass(node, hint)]
    return found
