"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234`, `(12)`, `12-`, `$5`, `7%`."""

import pyarrow as pa
import pyarrow.compute as pc

POINT, COMMA = "decimal point", "decimal comma"
LEADING_ZERO = r"^0\d+$"

_REWRITES = [
    (r"[−–]", "-"),
    (r"^([-+(]?) ?[$€£¥₹] ?", r"\1"),
    (r" ?[$€£¥₹](\)?)$", r"\1"),
    (r"^\((.+)\)$", r"-\1"),
    (r"^([\d.,' ]+)-$", r"-\1"),
    (r"^\+", ""),
    (r"’", "'"),
    (r"(\d) ?%$", r"\1e-2"),
    (r"^(-?)(∞|infinity)$", r"\1inf"),
]


def _pattern(mark: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^-?((({whole})({mark}\d*)?|{mark}\d+)(e[-+]?\d{{1,3}})?|inf)$"


def parse_numbers(folded: pa.Array) -> dict[str, pa.Array]:
    """The value of each text under either decimal mark, or null where it is no such number."""
    if folded.null_count == len(folded):
        return dict.fromkeys([POINT, COMMA], pa.nulls(len(folded), pa.float64()))
    for pattern, replacement in _REWRITES:
        folded = pc.replace_substring_regex(folded, pattern, replacement)
    values = {}
    for spelling, mark, group in [(POINT, r"\.", ","), (COMMA, ",", r"\.")]:
        valid = pc.if_else(pc.match_substring_regex(folded, _pattern(mark, group)), folded, None)
        digits = pc.replace_substring_regex(valid, f"[{group}' ]", "")
        values[spelling] = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return values
