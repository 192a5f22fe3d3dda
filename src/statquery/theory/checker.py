"""An exact checker for lower bounds on the SQ dimension.

It shares no code with the search, and uses whole numbers only. A file holds one witness a line:

    {"class": "halfspaces", "n": 2, "r": 1, "gamma": "0",
     "distribution": {"00": 1, "01": 1},
     "functions": [{"variables": [1], "weights": [1], "threshold": 1},
                   {"variables": [], "weights": [], "threshold": 0}]}

A halfspace is true when its weighted sum reaches the threshold. A member of "decision-lists" has
`"rules": [[place in variables, bit, output], ...]` and a `"default"` in place of the weights.
"""

import json
import os
from fractions import Fraction
from itertools import combinations
from pathlib import Path
from typing import Any

from statquery.errors import StatqueryError


def check(witness: dict[str, Any]) -> int:
    """The number of functions, once they are shown to be in the class and nearly uncorrelated."""
    n, r, gamma = witness["n"], witness["r"], Fraction(witness["gamma"])
    masses = witness["distribution"]
    _require(witness["class"] in _VALUE, f"the class must be one of {sorted(_VALUE)}")
    _require(_whole(n, r) and 0 <= gamma < 1, "n and r must be whole, and gamma in [0, 1)")
    _require(_whole(*masses.values()), "masses must be whole numbers")
    _require(min(masses.values(), default=0) > 0, "there must be points, all of positive mass")
    _require(all(len(x) == n and set(x) <= {"0", "1"} for x in masses), f"points need {n} bits")

    tables = [_table(witness["class"], f, list(masses), n, r) for f in witness["functions"]]
    total = sum(masses.values())
    for (i, f), (j, g) in combinations(enumerate(tables), 2):
        differ = sum(mass for mass, a, b in zip(masses.values(), f, g, strict=True) if a != b)
        correlation = Fraction(total - 2 * differ, total)
        _require(abs(correlation) <= gamma, f"functions {i} and {j} correlate at {correlation}")
    return len(tables)


def check_file(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Verify every line of a file, and return what each proves."""
    try:
        lines = Path(path).expanduser().read_bytes().splitlines()
    except OSError as error:
        raise StatqueryError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    proved = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            witness = json.loads(line)
            claim = {key: witness[key] for key in ("class", "n", "r", "gamma")}
            proved.append(claim | {"at least": check(witness)})
        except _MALFORMED as error:
            reason = error if isinstance(error, StatqueryError) else f"it is malformed ({error!r})"
            raise StatqueryError(f"Line {number} of {str(path)!r} fails: {reason}.") from error
    _require(bool(proved), f"{str(path)!r} holds no witness.")
    return proved


def _table(kind: str, function: dict[str, Any], points: list[str], n: int, r: int) -> list[bool]:
    variables = function["variables"]
    _require(len(variables) <= r, f"a function reads more than {r} variables")
    _require(len(function.get("rules", ())) <= r, f"a list has more than {r} rules")
    _require(all(i in range(n) for i in variables), f"variables must be from 0 to {n - 1}")
    return [_VALUE[kind](function, [int(x[i]) for i in variables]) for x in points]


def _halfspace(function: dict[str, Any], bits: list[int]) -> bool:
    weights, threshold = function["weights"], function["threshold"]
    _require(_whole(*weights, threshold), "weights and thresholds must be whole numbers")
    return sum(w * bit for w, bit in zip(weights, bits, strict=True)) >= threshold


def _decision_list(function: dict[str, Any], bits: list[int]) -> bool:
    fired = (output for place, bit, output in function["rules"] if bits[place] == bit)
    return bool(next(fired, function["default"]))


def _whole(*numbers: Any) -> bool:
    return all(type(number) is int for number in numbers)


def _require(holds: bool, reason: str) -> None:
    if not holds:
        raise StatqueryError(reason)


_VALUE = {"halfspaces": _halfspace, "decision-lists": _decision_list}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
