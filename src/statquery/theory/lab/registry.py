"""Finding experiments by name, and running them with checked settings."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from statquery.errors import StatqueryError, unknown
from statquery.theory.lab.result import Result

Experiment = Callable[..., Result]
_REGISTERED: dict[str, Experiment] = {}


def experiment(name: str) -> Callable[[Experiment], Experiment]:
    """Register `function(seed, **settings)`. Its docstring's first line is its summary.

    Every setting has a default, which is a number, a string or a tuple of them.
    """

    def register(function: Experiment) -> Experiment:
        _REGISTERED[name] = function
        return function

    return register


def experiments() -> dict[str, Experiment]:
    """Every experiment in this folder, by name."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return dict(sorted(_REGISTERED.items()))


def defaults(function: Experiment) -> dict[str, Any]:
    """An experiment's settings."""
    parameters = inspect.signature(function).parameters
    return {name: each.default for name, each in parameters.items() if name != "seed"}


def run(name: str, /, seed: int = 0, **settings: Any) -> Result:
    """Run an experiment. A setting may be given as text: `"0.2"`, or `"4,6,8"` for a tuple."""
    known = experiments()
    if name not in known:
        raise unknown("experiment", name, known)
    usual = defaults(known[name])
    for key in settings:
        if key not in usual:
            raise unknown(f"{name} setting", key, usual)
    chosen = {key: _like(usual[key], key, value) for key, value in settings.items()}
    return known[name](_like(0, "seed", seed), **chosen)


def _like(default: Any, key: str, value: Any) -> Any:
    """Read `value` as the kind of thing that `default` is."""
    if isinstance(default, tuple):
        parts = value if isinstance(value, tuple | list) else str(value).split(",")
        return tuple(_like(default[0], key, part) for part in parts)
    if not isinstance(default, Real):
        return value
    read, kind = (int, "whole number") if isinstance(default, Integral) else (float, "number")
    try:
        if 0 <= (number := read(str(value))) < float("inf"):
            return number
    except ValueError:
        pass
    raise StatqueryError(f"{key}={value!r} must be a {kind}, 0 or more, such as {default}.")
