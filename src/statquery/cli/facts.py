"""Results as plain mappings, for `--json`."""

from collections.abc import Mapping
from typing import Any


def _fields(value: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def of_noise(noise: Any) -> dict[str, Any]:
    return _fields(noise, "source", "matrix", "rates", "intervals", "assumption", "notes")


def of_metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _fields(m, "value", "low", "high", "observed") for name, m in metrics.items()}


def of_evaluation(metrics: Any) -> dict[str, Any]:
    context = "classes", "positive", "n_rows", "confusion", "observed_confusion", "assumption"
    return {"metrics": of_metrics(metrics), **_fields(metrics, *context)}


def of_model(model: Any) -> dict[str, Any]:
    return {
        "model": model.name,
        **_fields(model, "label", "classes", "positive", "n_rows", "n_unlabeled"),
        "noise": of_noise(model.noise),
        "metrics": of_metrics(model.metrics),
        **_fields(model, "features", "size"),
        "rules": model.rules(),
        "ledger": _fields(model.ledger, "queries", "passes", "rows_read", "tolerance"),
        "notes": model.notes,
    }
