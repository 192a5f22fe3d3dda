"""The `statquery` command. Its modules import nothing heavy until a command runs."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from statquery.cli.compare import compare
from statquery.cli.consensus import consensus
from statquery.cli.demo import demo
from statquery.cli.evaluate import evaluate
from statquery.cli.fit import fit
from statquery.cli.lab import lab
from statquery.cli.predict import predict
from statquery.cli.review import review
from statquery.cli.saved import export, report, threshold
from statquery.cli.signals import stop_promptly
from statquery.cli.suspects import suspects
from statquery.cli.terminal import remark
from statquery.errors import StatqueryError, StatqueryWarning
from statquery.version import __version__

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_MODELS = fit, threshold, predict, evaluate, compare
for command in (*_MODELS, suspects, review, consensus, export, report, demo, lab):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _overview(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", help="Print the version."),
) -> None:
    """Learn from wrong labels, wherever the data lives.

    \b
    statquery demo
    statquery fit loans.csv --label defaulted --out loans.sq
    statquery predict loans.sq new.csv --out scored.csv
    """
    if version or context.invoked_subcommand is None:
        typer.echo(f"statquery {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code: 2 for a fault in the input, 130 if interrupted."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", StatqueryWarning)
            warnings.showwarning = lambda message, *_, **__: remark(f"Warning: {message}")
            return app(list(arguments), prog_name="statquery", standalone_mode=False) or 0
    except StatqueryError as error:
        fault = str(error)
    except KeyboardInterrupt, typer.Abort:
        return 130
    except typer.TyperException as error:
        where = getattr(getattr(error, "ctx", None), "command_path", "statquery")
        fault = f"{getattr(error, 'format_message', error.__str__)()} See `{where} --help`."
    except MemoryError:
        fault = "Out of memory. Use fewer columns or a smaller model."
    except OSError as error:
        fault = str(error)
    remark("Error: " + " ".join(fault.splitlines()))
    return 2


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stop_promptly()
    gc.set_threshold(100_000)  # importing numba and Arrow makes many objects, and no garbage
    code = run(sys.argv[1:])
    gc.freeze()
    if code == 130:
        remark("Stopped.")
        os._exit(code)  # everything is cleaned up; do not wait for threads
    sys.exit(code)
