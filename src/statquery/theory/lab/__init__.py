"""Named, seeded experiments, each giving a table and a plot.

To add one, decorate a function in any module of this folder with `@experiment("name")`.
"""

from statquery.theory.lab.registry import experiment, experiments, run
from statquery.theory.lab.result import Plot, Result, slope

__all__ = ["Plot", "Result", "experiment", "experiments", "run", "slope"]
