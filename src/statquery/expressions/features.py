"""Many features at once: the inputs of linear models."""

from typing import Any

import numpy as np

from statquery.expressions.scalar import Col, Expr, IsIn
from statquery.features.frame import Frame, SparseFrame
from statquery.node import Node


class Features(Node):
    """A map from rows to vectors."""

    def __len__(self) -> int:
        raise NotImplementedError

    def compute(self, frame: Frame, dtype: type) -> Any:
        """A dense or CSR array of shape (rows, features)."""
        raise NotImplementedError

    def matrix(self, frame: Frame) -> Any:
        """In float64; a source's frames keep it, in float32, for the next query."""
        dtype = np.float64 if frame.memory is None else np.float32
        return frame.cached(self, lambda: self.compute(frame, dtype))


class Encoding(Features):
    """Standardised numeric columns, then `extras`: any expressions, such as a category's tests.

    Column j gives `(x - centre[j]) * scale[j]`, clipped to +-`limit`. First x is clipped to
    `bounds[:, j]` and then, where `root[j]`, replaced by its signed square root. A missing value
    gives 0, in extras too. With `sparse` the centres must be 0, and the matrix is CSR.
    """

    names: tuple[str, ...]
    centre: np.ndarray
    scale: np.ndarray
    root: np.ndarray
    extras: tuple[Expr, ...] = ()
    limit: float = 1e6
    sparse: bool = False
    bounds: np.ndarray | None = None  # (2, columns): low and high, which may be infinite

    @classmethod
    def plain(cls, names: tuple[str, ...] = (), extras: tuple[Expr, ...] = ()) -> Encoding:
        """The columns and expressions as they are."""
        d = len(names)
        return cls(names, np.zeros(d), np.ones(d), np.zeros(d, bool), extras, limit=1e30)

    def __len__(self) -> int:
        return len(self.names) + len(self.extras)

    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *super().columns()]))

    @property
    def owners(self) -> tuple[str, ...]:
        """The column behind each feature; of an extra that reads several, the first."""
        return (*self.names, *("".join(extra.columns()[:1]) for extra in self.extras))

    def name(self, i: int) -> str:
        return self.names[i] if i < len(self.names) else str(self.extras[i - len(self.names)])

    def select(self, chosen: np.ndarray) -> Encoding:
        """The features at these ascending places."""
        d = len(self.names)
        own, extras = chosen[chosen < d], tuple(self.extras[i - d] for i in chosen[chosen >= d])
        arrays = self.centre[own], self.scale[own], self.root[own]
        names, bounds = tuple(self.names[j] for j in own), self.bounds
        bounds = None if bounds is None else bounds[:, own]
        return Encoding(names, *arrays, extras, self.limit, self.sparse, bounds)

    def compute(self, frame: Frame, dtype: type) -> Any:
        columns = frame.schema.indices(self.names)
        if self.sparse:
            return self._compute_sparse(frame, columns, dtype)
        out: np.ndarray = np.empty((len(self), len(frame)), dtype)
        for span, values in frame.chunks(columns):
            out[: len(columns)][span] = self._standardise(values, (span, None))
        out[len(columns) :] = self._extras(frame, dtype)
        return out.T

    def _compute_sparse(self, frame: Frame, columns: np.ndarray, dtype: type) -> Any:
        from scipy import sparse

        if isinstance(frame, SparseFrame):
            whole = self.names == frame.schema.names
            numbers = (frame.array if whole else frame.array[:, columns]).astype(float)
        else:
            chunks = [sparse.csr_array(values) for _, values in frame.chunks(columns)]
            numbers = sparse.vstack([sparse.csr_array((0, len(frame))), *chunks]).T.tocsr()
        numbers.data = self._standardise(numbers.data, numbers.indices)
        if self.extras:
            numbers = sparse.hstack(
                [numbers, sparse.csr_array(self._extras(frame, dtype).T)], "csr"
            )
        return numbers.astype(dtype)

    def _standardise(self, values: np.ndarray, own: Any) -> np.ndarray:
        """Overwrites `values`; `own` indexes the parameters so that they line up with them."""
        if self.bounds is not None:
            values.clip(self.bounds[0][own], self.bounds[1][own], out=values)
        if (root := self.root[own]).any():
            np.copysign(np.sqrt(np.abs(values)), values, out=values, where=root)
        with np.errstate(all="ignore"):
            values -= self.centre[own]
            values *= self.scale[own]
        values[np.isnan(values)] = 0
        return np.clip(values, -self.limit, self.limit, out=values)

    def _extras(self, frame: Frame, dtype: type) -> np.ndarray:
        out: np.ndarray = np.zeros((len(self.extras) + 1, len(frame)), dtype)  # the last is spare
        tests: dict[str, dict[str, int]] = {}  # one category's tests are filled in together
        for i, extra in enumerate(self.extras):
            match extra:
                case IsIn(Col(name), (level,)) if level not in tests.setdefault(name, {}):
                    tests[name][level] = i
                case _:
                    out[i] = np.nan_to_num(extra.evaluate(frame))
        for name, places in tests.items():
            j = frame.schema.index(name)
            chosen = frame.recode(j, [places.get(level, -1) for level in frame.levels[j]], -1)
            out[chosen, np.arange(len(frame))] = 1
        return out[:-1]


class RadialBasis(Features):
    """`exp(-gamma * |z - centre|^2)` for each row of `centres`, where z is the encoded row."""

    encoding: Encoding
    centres: np.ndarray
    gamma: float

    def __len__(self) -> int:
        return len(self.centres)

    def compute(self, frame: Frame, dtype: type) -> Any:
        z = self.encoding.matrix(frame)
        out = z @ (2 * self.gamma * self.centres.T).astype(z.dtype)
        out -= self.gamma * (z * z).sum(axis=1)[:, None]
        out -= (self.gamma * (self.centres**2).sum(axis=1)).astype(z.dtype)
        return np.exp(np.clip(out, -40, 0, out=out), out=out)
