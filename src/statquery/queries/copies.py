"""The sums that tell whether a column is the given label under other names."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from statquery.kernels.columns import scramble
from statquery.queries.block import Block
from statquery.queries.kinds import Query
from statquery.tables.frame import hash_texts


@dataclass(frozen=True, eq=False)
class Fingerprints(Query):
    """Shape (4, classes, columns): rows, values present, and sums of their hashes and squares.

    It reads at most `most` rows of each of `classes` from a block, evenly spaced. A hash is a
    whole number below 2**16.
    """

    raw: ClassVar[bool] = True
    columns: np.ndarray
    classes: tuple[int, ...]
    most: int

    def on(self, block: Block) -> np.ndarray:
        counted = block.weights(self.parts) > 0
        members = [np.flatnonzero(counted & (block.y == k)) for k in self.classes]
        members = [rows[:: len(rows) // self.most or 1][: self.most] for rows in members]
        frame = block.frame.take(np.concatenate(members))
        by_class = np.repeat(np.eye(len(members)), [len(rows) for rows in members], axis=1)
        out = np.empty((4, len(members), len(self.columns)))
        out[0] = by_class.sum(axis=1)[:, None]
        for span, values in frame.chunks(self.columns):
            for i in np.flatnonzero(np.isin(self.columns[span], list(frame.levels))):
                j = int(self.columns[span][i])
                codes, places = np.unique(values[i], return_inverse=True)
                texts = [frame.levels[j][int(code)] for code in codes[codes == codes]]
                values[i] = np.append(hash_texts(texts), np.nan)[places]
            present = values == values
            keys = scramble((values + 0.0).view(np.uint64).ravel(), 0)
            hashes = (keys >> np.uint64(48)).reshape(values.shape).astype(float) * present
            out[1:, :, span] = [by_class @ sums.T for sums in (present, hashes, hashes**2)]
        return out
