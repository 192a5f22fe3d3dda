"""`fit`."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from statquery.api.arguments import checked_seed
from statquery.features.encoder import find_encoder
from statquery.learners import registry
from statquery.model.fitted import Model
from statquery.noise.forms import unlabeled_positive
from statquery.parallel import serial_blas
from statquery.progress import advance, showing
from statquery.sources.opening import open_dataset
from statquery.sources.postgres import check_model
from statquery.sources.roles import Roles
from statquery.training import jobs
from statquery.training.trained import Trained


def fit(
    data: Any,
    label: Any,
    *,
    model: str | Callable[..., Any] = "auto",
    noise: Any = "auto",
    gold: Any = None,
    weight: Any = None,
    group: Any = None,
    time: Any = None,
    positive: Any = None,
    exclude: Sequence[str] = (),
    embed: Any = None,
    effort: str = "normal",
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Model:
    """Learn a model of the true labels from a table whose labels may be wrong.

    Parameters
    ----------
    data : a pandas, Polars or Arrow table, an array, a sparse matrix, a path, glob or folder,
        `postgres(url, table)`, or a Spark DataFrame.
    label, gold, weight, group : a column's name or, for data in memory, an array. `gold` holds
        checked labels for some rows, and may be a `Review` or its file. Rows of one `group` share
        a fold. `label` may be `Votes`.
    time : dates or numbers, given like those. The metrics then come from the latest fifth of the
        rows, by a second fit to the earlier ones. The model stays the same.
    model : a learner's name, or a function `learn(oracle)`. `options` go to the learner.
    noise : "auto", "uniform", a rate, a matrix with the true class in rows, `{class: rate}`,
        `PositiveUnlabeled` or `RandomizedResponse`.
    positive : the class that precision and recall speak of; by default the rarer.
    exclude : columns that are not to be used.
    embed : a pretrained encoder for free text: True, a Hugging Face hub name or a folder.
    effort : "quick", "normal" or "thorough": how much time may buy accuracy.
    progress : whether to show a bar on long work; by default only on a terminal.
    """
    how = {"model": model, "noise": noise, "positive": positive, "embed": embed, "seed": seed}
    roles = {"gold": gold, "weight": weight, "group": group, "time": time, "exclude": exclude}
    with showing(progress), serial_blas():
        read, job = prepared(label, **how, **roles, effort=effort, **options)
        check_model(data, model)
        advance("Reading")
        with open_dataset(data, read) as dataset:
            trained = dataset.sample(job, read, checked_seed(seed), threads)
    return Model(**vars(trained), threads=threads)


def prepared(label: Any, **arguments: Any) -> tuple[Roles, partial[Trained]]:
    """How to read the table and what to do with it, from the other arguments of `fit`."""
    defaults = fit.__kwdefaults__ or {}
    own = SimpleNamespace(**defaults | arguments)
    options = {name: value for name, value in arguments.items() if name not in defaults}
    model, unlabeled = own.model, unlabeled_positive(own.noise)
    keep = "all" if callable(model) else "text" if model == "pattern" else "useful"
    keep = "prose" if isinstance(model, str) and model in registry.PRACTICAL else keep
    job = partial(
        jobs.fit,
        name=model if isinstance(model, str) else getattr(model, "__name__", "own"),
        prepare=jobs.learner(model, options, registry.checked_effort(own.effort)),
        label=label,
        noise=own.noise,
        positive=unlabeled if own.positive is None else own.positive,
        seed=checked_seed(own.seed),
    )
    columns = label, own.gold, own.weight, own.group, own.exclude
    how = {"effort": own.effort, "time": own.time}
    return Roles(*columns, keep, unlabeled, find_encoder(own.embed), **how), job
