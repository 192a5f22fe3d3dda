"""SQ dimension against networkx's maximum clique, and the table of certified lower bounds."""

import multiprocessing
from fractions import Fraction

import networkx as nx
import numpy as np

from benchmarks.common import DOCS, markdown, publish, timed
from statquery.theory import decision_lists, halfspaces, sq_dim
from statquery.theory.checker import check_file
from statquery.theory.dimension import distinct, uncorrelated

PATIENCE = 10  # seconds that networkx gets for a graph
CASES = [
    (halfspaces, 4, 3, ["1/4", "1/2"]),
    (decision_lists, 4, 3, ["1/4", "1/2"]),
    (halfspaces, 5, 3, ["1/8", "1/4", "3/8", "1/2"]),
    (decision_lists, 4, 4, ["1/8", "1/4", "3/8", "1/2"]),
]


def networkx_clique(joined: np.ndarray) -> tuple[float, int]:
    graph = nx.from_numpy_array(joined)
    return timed(lambda: nx.max_weight_clique(graph, weight=None)[1], repeats=1)


def compare(concepts, gamma: Fraction) -> list:
    """networkx is handed the graph with negations merged; our time includes building it."""
    seconds, found = timed(lambda: sq_dim(concepts, gamma, time_limit=120), repeats=1)
    if seconds < 1:
        seconds, found = timed(lambda: sq_dim(concepts, gamma))
    table = concepts.table[distinct(concepts.table)]
    value = found.lower if found.exact else f"{found.lower} to {found.upper}"
    row = [concepts.name, concepts.n, concepts.r, gamma, len(table), value, f"{seconds:.3f}"]
    if seconds > PATIENCE / 4:
        return [*row, "not run", ""]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        joined = uncorrelated(table, gamma, np.ones(table.shape[1]))
        pool.apply(networkx_clique, (joined[:2, :2],))
        try:
            theirs, size = pool.apply_async(networkx_clique, (joined,)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            return [*row, f"over {PATIENCE}", f"over {PATIENCE / seconds:.0f}x"]
    assert size == found.lower
    return [*row, f"{theirs:.3f}", f"{theirs / seconds:.0f}x"]


def certified() -> str:
    """A witness also holds for larger n, r and γ. One of decision lists holds for halfspaces."""
    proved = [w | {"gamma": Fraction(w["gamma"])} for w in check_file(DOCS / "witnesses.jsonl")]
    ns, rs, gammas = (sorted({w[key] for w in proved}) for key in ("n", "r", "gamma"))

    def best(name: str, **cell) -> int:
        fitting = (w for w in proved if all(w[key] <= cell[key] for key in cell))
        return max(w["at least"] for w in fitting if w["class"] in (name, "decision-lists"))

    names = ("halfspaces", "decision-lists")
    rows = [
        [n, r, *(" / ".join(str(best(c, n=n, r=r, gamma=g)) for c in names) for g in gammas)]
        for n in ns
        for r in rs
    ]
    return markdown(["n", "r", *(f"γ = {gamma}" for gamma in gammas)], rows)


def main() -> None:
    publish("certified-bounds", certified())
    sq_dim(halfspaces(4, 3), 0.25)
    rows = [compare(make(n, r), Fraction(g)) for make, n, r, gammas in CASES for g in gammas]
    header = ["Class", "n", "r", "γ", "Vertices", "SQ-DIM", "sq_dim, s", "networkx, s", "Faster by"]
    publish("dimension-speed", markdown(header, rows))


if __name__ == "__main__":
    main()
