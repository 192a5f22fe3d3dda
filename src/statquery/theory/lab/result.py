"""What an experiment gives back, and how it is drawn and saved."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from statquery.atomic import replacing
from statquery.errors import StatqueryError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Plot:
    """One panel: column `y` against column `x`, with a line for each value of column `series`.

    Only rows that match `where` are drawn. `log` names the logarithmic axes: "x", "y" or "xy".
    """

    x: str
    y: str
    series: str | None = None
    log: str = ""
    where: Row = field(default_factory=dict)

    def draw(self, axes: Axes, rows: Sequence[Row]) -> None:
        lines: dict[Any, list[tuple[float, float]]] = {}
        for row in rows:
            point = row.get(self.x), row.get(self.y)
            if None not in point and self.where.items() <= row.items():
                name = row[self.series] if self.series else self.y
                lines.setdefault(name, []).append((row[self.x], row[self.y]))
        for (name, points), marker in zip(lines.items(), cycle("os^vDx+*")):
            axes.plot(*zip(*sorted(points), strict=True), marker=marker, ms=4, label=str(name))
        axes.set(xlabel=self.x, ylabel=self.y, **{f"{axis}scale": "log" for axis in self.log})
        axes.set_title(", ".join(f"{key}: {value}" for key, value in self.where.items()), size=10)
        axes.grid(alpha=0.3)
        if self.series and lines:
            axes.legend(title=self.series, fontsize=8, title_fontsize=8)


@dataclass(frozen=True)
class Result:
    """A table of plain Python values (None where missing), and the panels that show it.

    `findings` are figures drawn from the table, such as fitted exponents. `files` are further
    texts to save, by file name.
    """

    title: str
    rows: Sequence[Row]
    plots: Sequence[Plot]
    findings: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(key for row in self.rows for key in row))

    def cells(self) -> list[list[str]]:
        """The table as text for reading."""
        return [[shown(row.get(column)) for column in self.columns] for row in self.rows]

    def figure(self) -> Figure:
        from matplotlib.figure import Figure

        down = 2 if len(self.plots) == 4 else 1
        across = len(self.plots) // down
        figure = Figure(figsize=(2 + 3.6 * across, 3.8 * down), layout="constrained")
        figure.suptitle(self.title, size=11)
        panels = figure.subplots(down, across, squeeze=False).flat
        for plot, axes in zip(self.plots, panels, strict=True):
            plot.draw(axes, self.rows)
        return figure

    def svg(self) -> str:
        """The plot. The same result gives the same text."""
        import matplotlib

        text = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "statquery"}):
            self.figure().savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()

    def csv(self) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        return text.getvalue()

    def save(self, folder: str | os.PathLike[str], name: str) -> list[Path]:
        """Write NAME.csv, NAME.svg and the further files into `folder`."""
        home = make_folder(folder)
        texts = {f"{name}.csv": self.csv(), f"{name}.svg": self.svg(), **self.files}
        for file, text in texts.items():
            with replacing(home / file) as scratch:
                scratch.write_text(text, "utf-8")
        return [home / file for file in texts]


def make_folder(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StatqueryError(f"Cannot make the folder {str(path)!r}: {error.strerror}.") from error
    return path


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def slope(x: Sequence[float], y: Sequence[float]) -> float | None:
    """The exponent `a` of the power law y = c·xᵃ that fits best, or None without two points."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0]) if len(set(x)) > 1 else None
