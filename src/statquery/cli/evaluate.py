"""The `statquery evaluate` command."""

from typing import Annotated

from typer import Option

import statquery as sq
from statquery.cli import options as o
from statquery.cli.facts import of_metrics
from statquery.cli.terminal import answer, working


def evaluate(
    data: o.Data,
    label: o.Label,
    predicted: Annotated[
        str, Option(metavar="COLUMN", help="The model's predictions.")
    ] = "prediction",
    score: Annotated[
        str | None, Option(metavar="COLUMN", help="Its score for the positive class, for AUC.")
    ] = None,
    noise: o.Noise = None,
    gold: o.Gold = None,
    positive: o.Positive = None,
    table: o.Table = None,
    progress: o.Progress = None,
    as_json: o.Json = False,
) -> None:
    """Score any model's predictions when the test labels are wrong too.

    Needs --noise or --gold. Prints each metric as observed and as corrected, with a 95% interval.

    \b
    statquery evaluate scored.csv --label defaulted --noise 0.2
    statquery evaluate scored.csv --label defaulted --gold checked --score p_yes
    """
    given = {"score": score, "noise": o.parse_noise(noise), "gold": gold, "positive": positive}
    with working(progress):
        arguments = {key: value for key, value in given.items() if value is not None}
        metrics = sq.evaluate(o.source(data, table), label, predicted, **arguments)
    answer(as_json, {"metrics": of_metrics(metrics)}, str(metrics))
