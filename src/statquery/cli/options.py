"""The options that commands share, and how their text becomes arguments of the library."""

import inspect
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import statquery as sq
from statquery.errors import StatqueryError

_NOISE_FORMS = (
    "auto; uniform (one unknown rate); a rate (0.2 or 20%); a rate per class (yes=0.3,no=0.1); "
    "a matrix with the true class in rows, classes sorted ('0.9,0.1;0.3,0.7'); "
    "positive-unlabeled (pu:yes, or pu:yes=0.6); randomised response (rr:EPSILON)."
)

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A file, quoted glob or folder (CSV, TSV, Parquet, JSON Lines, xlsx), "
        "or a postgresql:// address.",
    ),
]
Saved = Annotated[Path, Argument(metavar="MODEL", help="A file written by `fit --out`.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The labels, which may be wrong.")]
Votes = Annotated[
    list[str] | None,
    Option(
        metavar="A,B,C|FILE",
        help="Several annotators or rules: their columns, or a file with a row for each vote, "
        "whose columns --item, --annotator and --label name.",
    ),
]
Item = Annotated[str | None, Option(metavar="COLUMN", help="A row's key, in the votes and data.")]
Annotator = Annotated[str | None, Option(metavar="COLUMN", help="Who cast a vote.")]
Abstain = Annotated[str | None, Option(metavar="VALUE", help="A value that is no vote, as -1.")]
Noise = Annotated[str | None, Option(metavar="FORM", help=f"How labels go wrong: {_NOISE_FORMS}")]
Gold = Annotated[
    str | None, Option(metavar="COLUMN|FILE", help="Checked labels: a column, or a --checks file.")
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Rows of a group share a fold.")]
Time = Annotated[
    str | None, Option(metavar="COLUMN", help="Dates or numbers: judge on the latest rows.")
]
Effort = Annotated[
    str, Option(metavar="LEVEL", help="quick, normal or thorough: how much time may buy accuracy.")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class of precision and recall [the rarer].")
]
Embed = Annotated[
    bool, Option("--embed", help="Read free text with a pretrained encoder too. Downloads 23 MB.")
]
Encoder = Annotated[
    str | None, Option(metavar="NAME", help="Embed with this encoder: a hub name or a folder.")
]
Exclude = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column not to learn from. May be repeated.")
]
Table = Annotated[str | None, Option(metavar="NAME", help="The table or view in PostgreSQL.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, help="Threads to use [all cores].")]
Progress = Annotated[
    bool | None, Option("--progress/--no-progress", help="A bar on long work [on a terminal].")
]
Rows = Annotated[
    Path | None,
    Option(metavar="FILE", help="A .csv, .tsv, .parquet, .jsonl or .xlsx file [standard output]."),
]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Put no apostrophe before a formula in CSV or TSV.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def is_address(data: str) -> bool:
    return data.startswith(("postgresql://", "postgres://"))


def source(data: str, table: str | None, **how: Any) -> Any:
    """A path as it is, or the table at a PostgreSQL address."""
    if is_address(data):
        if table is None:
            raise StatqueryError("A postgresql:// address needs --table NAME.")
        return sq.postgres(data, table, **how)
    if "://" in data:
        scheme = data.partition("://")[0]
        raise StatqueryError(f"Cannot read {scheme}:// addresses. Give a path or postgresql://.")
    if table is not None or any(how.values()):
        raise StatqueryError("--table and --pushdown go with a postgresql:// address, not a file.")
    return data


def labels(
    label: str | None,
    votes: list[str] | None,
    item: str | None,
    annotator: str | None,
    abstain: str | None,
    out: Path | None = None,
) -> Any:
    """The column of labels, or the `Votes`. If `--votes` is repeated, commas split nothing."""
    if not votes:
        if label is None or (item, annotator, abstain) != (None, None, None):
            raise StatqueryError(
                "Give --label COLUMN or --votes. --item, --annotator and --abstain go with --votes."
            )
        return label
    if (label, item, annotator) == (None, None, None) and not Path(votes[0]).is_file():
        columns = votes if len(votes) > 1 else [name.strip() for name in votes[0].split(",")]
        return sq.Votes(columns, abstain)
    if None in (label, item, annotator) or len(votes) > 1:
        raise StatqueryError(
            "Give --votes A,B,C without --label, or one file with a row for each vote and its "
            "columns as --item, --annotator and --label."
        )
    check_out(out, votes[0])
    return sq.Votes(votes[0], abstain, item=item, annotator=annotator, label=label)


def columns_of(label: Any) -> list[str]:
    """The columns of the data that `labels` reads."""
    return [label] if isinstance(label, str) else label.names


def gold_column(gold: str | None) -> list[str]:
    """The column of the data that `--gold` reads, if it names one and no checks file."""
    from statquery.sources.checks import is_file

    return [] if gold is None or is_file(gold) else [gold]


def check_out(out: Path | None, data: str | None, *others: Path | None) -> None:
    """Refuse an output that would fail or replace an input, before the work and not after it."""
    from statquery.files import check_output, find_files

    files = [] if data is None or "://" in data else find_files(data)
    check_output(out, [*files, *filter(None, others)])


def parse_noise(text: str | None) -> Any:
    if text is None or (text := text.strip()).lower() in ("auto", "uniform"):
        return text and text.lower()
    form, _, rest = text.partition(":")
    try:
        if form in ("pu", "positive-unlabeled") and rest:
            name, equals, rate = rest.rpartition("=")
            if equals and _is_rate(rate):
                return sq.PositiveUnlabeled(name, _rate(rate))
            return sq.PositiveUnlabeled(rest)
        if form in ("rr", "randomized-response", "randomised-response"):
            return sq.RandomizedResponse(float(rest))
        if text.startswith(("[", "{")) and text.endswith(("]", "}")):
            return json.loads(text)
        if "=" in text:
            pairs = [pair.rsplit("=", 1) for pair in text.split(",")]
            return {name.strip(): _rate(rate) for name, rate in pairs}
        if ";" in text:
            return [list(map(_rate, row.split(","))) for row in text.strip(";").split(";")]
        return _rate(text)
    except StatqueryError:
        raise
    except ValueError, RecursionError:
        raise StatqueryError(f"Cannot read --noise {text[:80]!r}. Give {_NOISE_FORMS}") from None


def _rate(text: str) -> float:
    text = text.strip()
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _is_rate(text: str) -> bool:
    return text.rstrip("%").replace(".", "", 1).isdecimal()


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """`KEY=VALUE` pairs. A value is a number or true or false if it reads as one."""
    options = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals:
            raise StatqueryError(f"--set {setting!r} has no value. Write --set KEY=VALUE.")
        try:
            options[key.replace("-", "_")] = json.loads(value)
        except ValueError, RecursionError:
            options[key.replace("-", "_")] = value
    for key in options.keys() & inspect.signature(sq.fit).parameters.keys():
        raise StatqueryError(f"{key!r} is no option of a model. Write --{key}, not --set {key}.")
    return options


def parse_costs(costs: list[str] | None) -> dict[str, float] | None:
    try:
        pairs = [text.rsplit("=", 1) for text in costs or ()]
        return {name: float(cost) for name, cost in pairs} or None
    except ValueError:
        raise StatqueryError("Write --costs CLASS=COST, as in --costs fraud=20.") from None
