"""How the main columns act: partial dependence over the model's background."""

from dataclasses import dataclass

import numpy as np

from statquery.expressions import Blend, Date, Embedding, Hypothesis, NGrams, Score, Softmax
from statquery.expressions.hypotheses import logit
from statquery.features.background import as_frame, shuffled
from statquery.features.labels import class_number
from statquery.features.schema import Column
from statquery.training.trained import Trained

POINTS = 12
ROWS = 50  # of the background, for each point
CANDIDATES = 2  # columns that are tried for each that is shown
LEAST_MISSING = 0.05  # the share from which missing values count as a category
WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"


@dataclass(frozen=True)
class Effect:
    """By how much the positive class's log-odds move when `column` takes each of `labels`."""

    column: str
    ordered: bool  # whether the labels are quantiles, and not categories
    labels: tuple[str, ...]
    shifts: np.ndarray


def effects(model: Trained, n: int = 6) -> list[Effect]:
    """Of at most `n` columns, strongest first. Free text and vectors have none."""
    if model.background is None:
        return []
    schema, hypothesis = model.schema, model.hypothesis
    names = hypothesis.columns()
    if isinstance(hypothesis, Softmax):
        importances = hypothesis.score.importances()
        names.sort(key=lambda name: -importances.get(name, 0))
    names = [name for name in names if schema[name].input_kind not in ("prose", "vector", "text")]
    rows = shuffled(model.background, schema)[:, :ROWS]
    k, found = class_number(model.positive, model.classes), []
    for name in names[: CANDIDATES * n]:
        column, j = schema[name], schema.index(name)
        ordered = column.kind in ("number", "date")
        values, shares = _points(model.background[j], not ordered)
        if len(values) < 2:
            continue
        cells = np.tile(rows, len(values))
        cells[j] = np.repeat(values, rows.shape[1])
        p = _without_text(hypothesis).probabilities(as_frame(cells, schema))[:, k]
        shifts = logit(p).reshape(len(values), -1).mean(axis=1)
        shifts -= shares @ shifts
        labels = tuple(spelled(column, value) for value in values.tolist())
        found.append((shares @ np.abs(shifts), Effect(name, ordered, labels, shifts)))
    found.sort(key=lambda pair: -pair[0])
    return [effect for strength, effect in found[:n] if strength > 1e-6]


def _points(quantiles: np.ndarray, categorical: bool) -> tuple[np.ndarray, np.ndarray]:
    """Values that stand for a column, and the share of the rows that each stands for."""
    known = quantiles[np.isfinite(quantiles)]
    values, counts = np.unique(known, return_counts=True)
    if categorical:
        if (n_missing := len(quantiles) - len(known)) >= LEAST_MISSING * len(quantiles):
            values, counts = np.append(values, np.nan), np.append(counts, n_missing)
        commonest = np.argsort(-counts, kind="stable")[:POINTS]
        values, counts = values[commonest], counts[commonest]
    elif len(values) > POINTS:
        chosen = known[np.linspace(0, len(known) - 1, POINTS).round().astype(int)]
        values, counts = np.unique(chosen, return_counts=True)
    return values, counts / (counts.sum() or 1)


def spelled(column: Column, value: float) -> str:
    """A value of the background, in few letters."""
    if value != value:
        return "missing"
    if column.kind == "category":
        return column.categories[int(value)]
    if column.kind == "boolean":
        return str(bool(value)).lower()
    if column.kind == "date" and abs(value) < 1e6:
        return str(Date(np.floor(value)))
    if column.part == "weekday" and value in range(1, 8):
        return WEEKDAYS[int(value) - 1]
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _without_text(hypothesis: Hypothesis) -> Hypothesis:
    """Scores of text only add a constant here, and may need an encoder that is not at hand."""

    def reads_text(part: Score) -> bool:
        return any(True for kind in (NGrams, Embedding) for _ in part.find(kind))

    if not (isinstance(hypothesis, Softmax) and isinstance(blend := hypothesis.score, Blend)):
        return hypothesis
    kept = [i for i, part in enumerate(blend.parts) if not reads_text(part)]
    return Softmax(Blend(tuple(blend.parts[i] for i in kept), blend.weights[kept], blend.bias))
