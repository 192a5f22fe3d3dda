"""Telling rules from people, and copies from voters of their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from statquery.evidence.votes.kernels import count_pairs, share_out

BY_CHANCE = 0.01  # a person is less likely than this to have voted for one class only
MAX_COMPARED = 400  # the busiest annotators, among whom copies are sought
OVERLAP = 0.9  # of the rows on which either votes, those on which copies both do
FEWER_DISPUTES = 20  # copies disagree this many times less than the annotators at large
LEAST_ROWS = 10  # on fewer, people may well vote alike


@dataclass(frozen=True, eq=False)
class Voters:
    """A *cell* is a voter and a label that it has used. Cells are sorted by voter."""

    of_annotator: np.ndarray  # each annotator's voter
    is_rule: np.ndarray  # by voter
    cell: np.ndarray  # for each column of the ballots; -1 for a vote that was never seen
    voter: np.ndarray  # by cell
    label: np.ndarray  # by cell

    @classmethod
    def of(cls, ballots: Any, n_classes: int) -> Voters:
        votes = np.bincount(ballots.indices, minlength=ballots.shape[1]).reshape(-1, n_classes)
        rules = _rules(votes)
        group = _copies(ballots, votes, rules)
        annotator, label = np.nonzero(votes)
        cells, places = np.unique(group[annotator] * n_classes + label, return_inverse=True)
        cell = np.full(votes.size, -1, np.int32)
        cell[annotator * n_classes + label] = places
        is_rule = np.bincount(group, ~rules) == 0
        return cls(group, is_rule, cell, *np.divmod(cells, n_classes))

    def sum(self, by_cell: np.ndarray) -> np.ndarray:
        """The sums for each voter, along the first axis."""
        if by_cell.ndim == 2:
            return np.array([self.sum(column) for column in by_cell.T]).T
        return np.bincount(self.voter, by_cell, len(self.is_rule))

    def tally(self, ballots: Any) -> Any:
        """Shape (rows, cells). A voter's votes on a row, repeated or copied, weigh 1 together."""
        cells = self.cell[ballots.indices]
        entries = (cells >= 0) * ballots.data.astype(float), cells.clip(0), ballots.indptr.copy()
        tally = csr_array(entries, shape=(ballots.shape[0], len(self.voter)))
        tally.eliminate_zeros()
        tally.sum_duplicates()
        share_out(tally.indptr, self.voter[tally.indices], tally.data)
        return tally


def _rules(votes: np.ndarray) -> np.ndarray:
    """Those who vote for one class: too often for chance, or where such voters cast most votes."""
    n = votes.sum(axis=1)
    one_sided = (votes.max(axis=1) == n) & (n > 0)
    beyond_chance = (votes.sum(axis=0) / n.sum())[votes.argmax(axis=1)] ** n < BY_CHANCE
    return one_sided & (beyond_chance | (n @ one_sided > n.sum() / 2))


def _copies(ballots: Any, votes: np.ndarray, rules: np.ndarray) -> np.ndarray:
    """Each annotator's group, of those who vote on the same rows and hardly ever differ."""
    n, n_classes = votes.sum(axis=1), votes.shape[1]
    busy = np.flatnonzero(n > np.sort(np.r_[n, np.zeros(MAX_COMPARED + 1)])[-MAX_COMPARED - 1])
    place = np.full(votes.shape, -1, np.int32)
    place[busy] = np.arange(len(busy))[:, None]
    labels = np.tile(np.arange(n_classes, dtype=np.int32), len(n))
    pairs = np.zeros((len(busy), len(busy), 2), np.int32)
    count_pairs(ballots.indptr, place.ravel()[ballots.indices], labels[ballots.indices], pairs)
    first, second = np.nonzero(pairs[..., 1])
    (disputes, alike), a, b = pairs[first, second].T, busy[first], busy[second]
    shared, usual = disputes + alike, pairs[..., 0].sum() / (pairs.sum() or 1)
    telling = (shared * usual >= FEWER_DISPUTES) | (shared >= max(ballots.shape[0] / 2, LEAST_ROWS))
    same = (shared >= OVERLAP * (n[a] + n[b] - shared)) & (telling | (rules[a] & rules[b]))
    same &= disputes * FEWER_DISPUTES <= shared * usual
    if not same.any():
        return np.arange(len(n))
    links = csr_array((same[same], (a[same], b[same])), shape=(len(n), len(n)))
    return connected_components(links, directed=False)[1].astype(np.intp)
