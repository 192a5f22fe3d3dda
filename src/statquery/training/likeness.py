"""How alike two rows are, in each of the respects in which their labels may err alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from statquery.expressions import Encoding, Features
from statquery.expressions.text import Embedding, NGrams
from statquery.features.frame import Frame
from statquery.learners import text
from statquery.learners.linear.encoding import encode
from statquery.metrics.suspects import Calibration
from statquery.oracles import Oracle, Sample
from statquery.queries import Block
from statquery.sources.memory import MemorySource

# The expected weights of a constant, the same votes and the same label; then of like scores and of
# the features, each alone and under the same label. They matter little: the checks tune them.
PLAIN_WEIGHTS, SCORE_WEIGHTS, FEATURE_WEIGHTS = (0.1, 0.5, 0.1), (0.5, 0.5), (0.7, 1.0)
SHARPNESSES = 0.6, 3.0  # of radial kernels, times the total variance: a broad and a narrow one
SCALED_ROWS = 200  # which give a view's typical distance
# Texts are also compared on so many of their main directions. Long ones seldom share their words.
TOPICS = 10, 30, 100
TOPIC_ROWS, TOPIC_BYTES = 4000, 4_000_000


class Topics(NamedTuple):
    """Latent semantic analysis (Deerwester et al. 1990): the principal components of n-grams."""

    directions: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(cls, ngrams: NGrams, rows: Frame) -> Topics:
        """By subspace iteration on the centred matrix, which is never written out."""
        matrix = ngrams.compute(rows, np.float32)
        rank = min(max(TOPICS), *matrix.shape)
        scores: np.ndarray = np.random.default_rng(0).standard_normal((len(rows), rank), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(scores - scores.mean(axis=0))[0]
            basis -= basis.mean(axis=0)  # again, since QR makes up for a lack of rank
            directions = matrix.T @ basis
            scores = matrix @ directions
        variances, turn = (x[..., ::-1] for x in np.linalg.eigh(basis.T @ scores))
        turn = turn / np.sqrt(variances.clip(1e-3))
        return cls(directions @ turn, scores.mean(axis=0) @ turn)

    def place(self, left: Any, right: Any) -> np.ndarray:
        """From the factors of some rows' n-grams: a vector of length 1 for each of `TOPICS`."""
        scores = left @ (right @ self.directions) - self.centre
        heads = (scores[:, :n] for n in TOPICS)
        return np.hstack([h / np.linalg.norm(h, axis=1, keepdims=True).clip(1e-6) for h in heads])


class View(NamedTuple):
    """A kernel on some features: their product, or with a `sharpness` a radial one."""

    features: Features
    sharpness: float = 0.0
    variance: float = 1.0
    topics: Topics | None = None

    def of(self, frame: Frame) -> tuple[Any, Any]:
        """Two factors of the rows' matrix, or the matrix and None."""
        if isinstance(self.features, NGrams):
            return self.features.factors(frame.texts(self.features.column.name))
        return self.features.compute(frame, np.float32), None

    def seen(self, matrix: tuple[Any, Any]) -> tuple[Any, Any]:
        return matrix if self.topics is None else (self.topics.place(*matrix), None)

    def between(self, many: tuple[Any, Any], few: tuple[Any, Any]) -> np.ndarray:
        (a, a_right), (b, b_right) = many, few
        if a_right is not None:
            return a @ (a_right @ (b @ b_right).T).toarray() / self.variance
        products = _dense(a @ b.T) / self.variance
        if not self.sharpness:
            return products
        squares = [(x * x).sum(axis=1) / self.variance for x in (a, b)]
        distances = (squares[0][:, None] + squares[1] - 2 * products).clip(0, 60 / self.sharpness)
        return np.exp(-self.sharpness * distances)


@dataclass(frozen=True)
class Described:
    """Some rows as the kernels see them. `prior` is the belief before any check."""

    prior: np.ndarray
    scores: np.ndarray
    y: np.ndarray
    votes: Any
    matrices: Sequence[tuple[Any, Any]]

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> Described:
        matrices = [(left[rows], right) for left, right in self.matrices]
        return Described(
            self.prior[rows], self.scores[rows], self.y[rows], self.votes[rows], matrices
        )


@dataclass(frozen=True)
class Likeness:
    """`calibration` must have seen no check."""

    calibration: Calibration
    views: Sequence[View]

    @classmethod
    def of(cls, source: MemorySource, oracle: Oracle, calibration: Calibration) -> Likeness:
        def views() -> list[View]:
            if not source.n_unlabeled:
                return _views(oracle)
            # Rows that no rule speaks of have words of their own, and most need the checks.
            return _views(Oracle(Sample(source.filled(np.zeros(1)), oracle.seed)))

        return cls(calibration, oracle.once("views", views))

    @property
    def expected(self) -> np.ndarray:
        n = len(self.views)
        return np.r_[PLAIN_WEIGHTS, SCORE_WEIGHTS, np.tile(FEATURE_WEIGHTS, n) / max(n, 1)]

    def describe(self, rows: Block) -> Described:
        k, rows = rows.n_classes, replace(rows, gold=None)
        p = self.calibration.predictor.predict(rows.frame, rows.part)[0]
        prior = self.calibration.beliefs(rows, p)
        if rows.ballots is None:
            votes = sparse.eye_array(k + 1, k, dtype=np.float32, format="csr")[rows.y]
        else:
            lengths = np.sqrt(np.diff(rows.ballots.indptr).clip(1), dtype=np.float32)
            votes = sparse.diags_array(1 / lengths, format="csr") @ rows.ballots
        matrices = {view.features: view for view in self.views}
        found = {features: view.of(rows.frame) for features, view in matrices.items()}
        scores = np.hstack([p, prior], dtype=np.float32) - 1 / k
        seen = [view.seen(found[view.features]) for view in self.views]
        return Described(prior, scores, rows.y, votes, seen)

    def between(self, many: Described, few: Described) -> np.ndarray:
        """Shape (respects, many, few), in the order of `expected`."""
        out = np.ones((len(self.expected), len(many), len(few)), np.float32)
        out[1] = many.votes @ few.votes.T.toarray()
        out[2], out[3] = many.y[:, None] == few.y, many.scores @ few.scores.T
        for j, (view, a, b) in enumerate(zip(self.views, many.matrices, few.matrices, strict=True)):
            out[5 + 2 * j] = view.between(a, b)
        np.multiply(out[3::2], out[2], out=out[4::2])
        return out


def _views(oracle: Oracle) -> list[View]:
    found = [own for name in oracle.schema.prose for own in text.features_of(oracle, name)]
    affordable = oracle.given_counts().sum() <= text.EMBEDDED_ROWS
    found = [own for own in found if affordable or not isinstance(own, Embedding)]
    if len((plain := text.without_text(oracle)).schema):
        found.append(encode(plain, compress=True))
    views, rows = [], oracle.draw(SCALED_ROWS)
    for features in filter(len, found):
        matrix = (view := View(features)).of(rows)
        products = view.between(matrix, matrix)
        variance = max(float(products.diagonal().mean() - products.mean()), 1e-6)
        radial = isinstance(features, Encoding) and not features.sparse
        views += [View(features, each, variance) for each in (SHARPNESSES if radial else [0.0])]
        if isinstance(features, NGrams):
            some = text.sample(oracle, features.column.name, TOPIC_ROWS, TOPIC_BYTES)
            views.append(View(features, 0.0, len(TOPICS), Topics.of(features, some)))
    return views


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
