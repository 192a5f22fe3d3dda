"""What the entry points do with a source. On Spark, all but `evaluate` run on an executor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any, cast

import numpy as np

from statquery.errors import StatqueryError
from statquery.evidence import decide
from statquery.expressions import Hypothesis
from statquery.features.labels import class_number
from statquery.features.table import Table, is_name
from statquery.learners import registry
from statquery.learners.fitted import Fitted
from statquery.metrics import comparison, scoring
from statquery.metrics.paired import Paired
from statquery.metrics.recorded import Recording, names_for
from statquery.metrics.results import Metrics
from statquery.noise.annotators import Annotators
from statquery.noise.estimation import estimator, stated_noise, voted_noise
from statquery.noise.forms import Unknown, interpret
from statquery.noise.gold import Gold
from statquery.noise.model import Noise
from statquery.oracles import Oracle, Sample
from statquery.progress import advance
from statquery.queries import ALL_PARTS, Block
from statquery.queries.predictions import Predictor
from statquery.sources.layout import Layout, take
from statquery.sources.memory import MemorySource
from statquery.sources.source import Source, by_chunk
from statquery.training import proof, textbook
from statquery.training.background import background_of
from statquery.training.latest import Judge
from statquery.training.leaks import note_leaks
from statquery.training.pipeline import (
    Learn,
    calibrated,
    learn_under_noise,
    settle,
    votes_to_weigh,
)
from statquery.training.trained import Trained

Prepare = Callable[[Oracle, int], Callable[[Oracle, Noise], Fitted]]
Beliefs = Callable[[Block], np.ndarray]  # the chance of each true class, for each row


def learner(model: Any, options: Mapping[str, Any], effort: str = "normal") -> Prepare:
    """Given the oracle and the positive class, it gives `learn(oracle, noise)`."""
    if callable(model):
        return partial(textbook.prepare, partial(model, **options), None)
    learn = registry.find(model, options, effort)
    if model in registry.TEXTBOOK:
        return partial(textbook.prepare, learn, model)
    return lambda *_: lambda oracle, noise: learn(oracle, oracle.folds())


def fit(
    source: Source, *, name: str, prepare: Prepare, label: Any, noise: Any, positive: Any, seed: int
) -> Trained:
    oracle = Oracle(Sample(source, seed))
    chosen = _positive_class(oracle, positive)
    about = None if positive is None and len(source.classes) > 2 else chosen
    fitted, settled, gold, spread = _learn(source, oracle, prepare(oracle, chosen), name, noise)
    advance("Judging")
    metrics = scoring.score(oracle, fitted.out_of_fold, settled, gold, about)
    reported, metrics = _with_checks(source, fitted.out_of_fold, settled, gold, metrics)

    def learn_again(rows: MemorySource, own: Oracle) -> Hypothesis:
        return _learn(rows, own, prepare(own, chosen), name, noise)[0].hypothesis

    changes = []
    if isinstance(source, MemorySource):
        judge = Judge(source, oracle, learn_again, settled, about)
        if source.times is not None:
            metrics = judge.on_latest(*source.times)
        elif name in registry.PRACTICAL:
            changes = judge.note_change(metrics)
    n_guessed = source.n_unlabeled * spread
    leaks = note_leaks(oracle, fitted.hypothesis)
    schema = source.schema.for_model(fitted.hypothesis)
    return Trained(
        name=name,
        label=str(label) if is_name(label) else None,
        classes=source.classes,
        positive=source.classes.tolist()[chosen],
        schema=schema,
        hypothesis=fitted.hypothesis,
        noise=reported.replace(voters=_annotators(source), checked=_count_checks(source, gold)),
        metrics=metrics,
        ledger=oracle.ledger,
        n_rows=source.population + n_guessed,
        n_unlabeled=source.n_unlabeled - n_guessed,
        notes=(*leaks, *changes, *source.notes, *_note_sample(source), *fitted.notes),
        background=background_of(oracle, schema),
    )


def prove(
    source: MemorySource,
    *,
    name: str,
    prepare: Prepare,
    noise: Any,
    positive: Any,
    seed: int,
    **_: Any,
) -> proof.Proof:
    """Of the model that `fit` gives, beside the one that it would give without checks."""
    oracle = Oracle(Sample(source, seed))
    learn = prepare(oracle, _positive_class(oracle, positive))
    predictor = _learn(source, oracle, learn, name, noise)[0].out_of_fold
    before = learn_under_noise(oracle.blind(), learn, noise, name == "auto")[0].out_of_fold
    if predictor.parts & before.parts != ALL_PARTS:
        raise StatqueryError(f"Model {name!r} does not hold out every row. Use model='auto' here.")
    return proof.prove(source, _predicted(source, predictor), _predicted(source, before))


def _learn(
    source: Any, oracle: Oracle, learn: Learn, name: str, noise: Any
) -> tuple[Fitted, Noise, Gold | None, bool]:
    """The last says whether the checks were spread."""
    if name in registry.PRACTICAL and (spreading := _spreading(source, oracle, noise)):
        fitted, settled, gold = spreading.learn_from_checks(source, oracle, learn)
        return fitted, settled, gold, True
    return *learn_under_noise(oracle, learn, noise, name == "auto"), False


def _spreading(source: Source, oracle: Oracle, noise: Any) -> Any:
    """That module, if the errors depend on the row. It needs SciPy, which is slow to import."""
    if not isinstance(source, MemorySource) or source.whole.gold is None:
        return None
    from statquery.training import spreading

    return spreading if spreading.depends_on_row(source, oracle, noise) else None


def _predicted(source: MemorySource, predictor: Predictor) -> np.ndarray:
    def of(chunk: slice) -> np.ndarray:
        return predictor.predict(source.frame.take(chunk), source.part[chunk])[1]

    return by_chunk(of, source.whole, source.threads)


def _with_checks(
    source: Source, predictor: Predictor, noise: Noise, gold: Gold | None, metrics: Metrics
) -> tuple[Noise, Metrics]:
    """A review's own figures take the place of rougher ones. And however rows were picked, no
    fewer labels are wrong than were found to be."""
    if gold is None or noise.source == "given":
        return noise, metrics
    if isinstance(source, MemorySource) and source.checks and noise.source == "gold":
        if metrics and predictor.parts == ALL_PARTS:
            found = proof.audit_of(source).accuracy(_predicted(source, predictor))
            found = replace(found, observed=metrics["accuracy"].observed)
            metrics = replace(metrics, estimates={**metrics.estimates, "accuracy": found})
        return noise.replace(share=astuple(proof.wrong_share(source))[:3]), metrics
    if (least := gold.n_wrong / source.population) > (overall := noise.overall).low:
        noise = noise.replace(share=(max(overall.value, least), least, max(overall.high, least)))
    return noise, metrics


def settle_noise(source: Source, *, noise: Any, seed: int) -> Noise:
    return settle(Oracle(Sample(source, seed)), noise)[0]


def calibrate(source: MemorySource, *, noise: Any, model: str) -> tuple[Layout, Any]:
    """All that `suspects` needs of the whole table. Its `beliefs` then go row by row."""
    oracle, roles = Oracle(Sample(source, source.seed)), source.layout.roles
    if isinstance(roles, Recording):
        predictor: Predictor = roles.predictor(oracle, 1)
        settled = settle(oracle, noise, predictor)[0]
    elif spreading := _spreading(source, oracle, noise):
        return source.layout, spreading.spread_checks(source, oracle)
    else:
        learn = registry.find(model, {}, "quick")
        fitted, settled, _ = learn_under_noise(
            oracle, lambda each, _: learn(each, each.folds(True)), noise, model == "auto"
        )
        predictor = fitted.out_of_fold
    return source.layout, calibrated(oracle, predictor, noise, settled)


def combine(source: MemorySource) -> tuple[Layout, Beliefs, Any, Sequence[str]]:
    """The same for `consensus`. Roles without features leave the votes to themselves."""
    roles = source.layout.roles
    beliefs: Beliefs = partial(_by_votes, roles.poll.model)
    if roles.has_features:
        beliefs = calibrate(source, noise="auto", model="auto")[1].beliefs
    return source.layout, beliefs, _annotators(source), source.notes


def verdicts(
    layout: Layout, beliefs: Beliefs, threads: int | None, table: Table, positions: np.ndarray
) -> np.ndarray:
    """For each row: its given class, its likeliest class, the chance that the first is wrong, that
    the second is right, its number of votes, and whether it was checked. A class of -1 is none, and
    has a chance of NaN."""
    whole = layout.block(table, positions, threads)

    def of(chunk: slice) -> np.ndarray:
        rows = take(whole, chunk)
        p = beliefs(rows)
        wrong = p.sum(axis=1, where=rows.y[:, None] != np.arange(rows.n_classes))
        n_votes = rows.y >= 0 if rows.ballots is None else np.diff(rows.ballots.indptr)
        best, sure = decide(p)
        checked = np.zeros(len(rows)) if rows.gold is None else rows.gold >= 0
        wrong[rows.y < 0] = np.nan
        return np.column_stack([rows.y, best, wrong, sure, n_votes, checked])

    return by_chunk(of, whole, threads)


def _by_votes(model: Any, rows: Block) -> np.ndarray:
    return model.decisions(rows.ballots, rows.gold)


def _count_checks(source: Source, gold: Gold | None) -> tuple[int, ...]:
    """The rows that were checked, those of them drawn at random, and those with a wrong label."""
    if isinstance(source, MemorySource) and source.checks:
        answered = source.checks.field("status") == "answered"
        y, true = source.whole.y[source.places], source.checks.numbers("answer", source.classes)
        counted = answered, source.checks.field("chance") > 0, (y >= 0) & (y != true)
        return tuple(int(np.sum(answered & each)) for each in counted) * bool(answered.any())
    return () if gold is None else (gold.n_checked, gold.n_checked * gold.random, gold.n_wrong)


def _annotators(source: Source) -> Annotators | None:
    if not isinstance(source, MemorySource) or source.layout.roles.poll is None:
        return None
    from statquery.noise.voting import describe  # it needs SciPy, which is slow to import

    return describe(source.layout.roles.poll, source.whole.ballots, source.whole.gold)


def evaluate(source: Source, roles: Recording, noise: Any, positive: Any) -> Metrics:
    oracle = Oracle(Sample(source))
    form, chosen = interpret(noise, oracle.classes), _positive_class(oracle, positive)
    predictor = roles.predictor(oracle, chosen)
    gold = Gold.of(oracle, predictor) if oracle.n_gold else None
    if not isinstance(form, Unknown):
        settled = stated_noise(oracle, form, gold)
    elif votes_to_weigh(oracle, noise):
        settled = voted_noise(oracle, form, gold)
    elif gold is None:
        raise needs_noise()
    elif not gold.random:
        raise StatqueryError(
            f"The {oracle.n_gold:,} checked rows are not a random sample: they differ from the "
            "rest in label or prediction. Check rows drawn at random, or pass noise= too."
        )
    else:
        settled = estimator(oracle, form, gold).noise()
    about = None if positive is None and len(oracle.classes) > 2 else chosen
    return scoring.score(oracle, predictor, settled, gold, about, names_for(predictor))


def compare(source: MemorySource, *, noise: Any, positive: Any) -> comparison.Comparison:
    oracle, roles = Oracle(Sample(source)), source.layout.roles
    noise, chosen = "auto" if noise is None else noise, _positive_class(oracle, positive)
    form, settled = interpret(noise, oracle.classes), None
    if not isinstance(form, Unknown):
        settled = stated_noise(oracle, form)
    elif votes_to_weigh(oracle, noise):
        settled = voted_noise(oracle, form, None)
    elif not (isinstance(noise, str) and noise == "auto"):
        raise StatqueryError(
            "compare cannot estimate flip rates from predictions. State them as noise=, pass "
            "noise=fit(...).noise, or leave noise out."
        )
    about = None if positive is None and len(oracle.classes) > 2 else chosen
    predictors = cast(Paired, roles).predictors(oracle, chosen)
    return comparison.compare(source, oracle, predictors, settled, about)


def needs_noise() -> StatqueryError:
    return StatqueryError(
        "evaluate needs the flip rates as noise=, or checked labels as gold=, or several votes on "
        "a row: predictions alone cannot tell a wrong label from a wrong model. "
        "noise=fit(...).noise passes an estimate."
    )


def _positive_class(oracle: Oracle, positive: Any) -> int:
    """The number of the class `positive`; by default that of the rarest label."""
    if positive is not None:
        return class_number(positive, oracle.classes)
    return int(len(oracle.classes) - 1 - np.argmin(oracle.table_counts()[::-1]))


def _note_sample(source: Source) -> list[str]:
    note = f"It learned from a random sample of {source.n_rows:,} rows, weighted to match them all."
    return [note] if source.n_rows < source.population else []
