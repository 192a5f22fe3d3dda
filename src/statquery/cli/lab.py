"""The `statquery lab` command."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from statquery.errors import StatqueryError


def lab(
    name: Annotated[str | None, typer.Argument(help="An experiment. Omit to list them.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the table and plot.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same table.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in --set n=4,6."),
    ] = None,
    check: Annotated[
        Path | None, typer.Option(help="Verify a file of SQ-dimension witnesses, exactly.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Run an experiment that shows a theorem at work."""
    if check is not None and name is not None:
        raise StatqueryError(f"Give either an experiment ({name!r}) or --check, not both.")
    if check is not None:
        from statquery.theory.checker import check_file

        answer: dict[str, Any] = {"title": "Verified lower bounds", "rows": check_file(check)}
    elif name is None:
        answer = {"title": "Experiments", "rows": _listing()}
    else:
        answer = _run(name, seed, settings or [], out)
    if as_json:
        typer.echo(json.dumps(answer, default=lambda number: number.item()))
    else:
        _show(answer)


def _listing() -> list[dict[str, str]]:
    from statquery.theory.lab.registry import defaults, experiments

    def typed(value: Any) -> str:
        return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)

    return [
        {
            "name": name,
            "shows": (function.__doc__ or "").partition("\n")[0],
            "settings": " ".join(f"{k}={typed(v)}" for k, v in defaults(function).items()),
        }
        for name, function in experiments().items()
    ]


def _run(name: str, seed: int, settings: list[str], out: Path | None) -> dict[str, Any]:
    from statquery.theory.lab.registry import run
    from statquery.theory.lab.result import make_folder

    chosen: dict[str, Any] = {"seed": seed}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise StatqueryError(f"--set {setting!r} has no value. Write --set KEY=VALUE.")
        chosen[key] = value
    if out is not None:
        make_folder(out)  # fail before the work, not after it
    result = run(name, **chosen)
    files = [] if out is None else [str(path) for path in result.save(out, name)]
    return {"title": result.title, "rows": result.rows, "findings": result.findings, "files": files}


def _show(answer: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from statquery.theory.lab.result import Result, shown

    result = Result(answer["title"], answer["rows"], plots=())
    table = Table(*(Column(name, overflow="fold") for name in result.columns), box=box.SIMPLE)
    for cells in result.cells():
        table.add_row(*cells)
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, highlight=False, width=width).print(result.title, table)
    for finding, value in answer.get("findings", {}).items():
        typer.echo(f"{finding}: {shown(value)}")
    if files := answer.get("files"):
        typer.echo(f"Wrote {', '.join(files)}")
    elif "files" in answer:
        typer.echo("Add --out FOLDER to save the table and its plot.")
