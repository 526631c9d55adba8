"""The `gbdtlr` command: finding the subcommand, logging, and exit codes."""

import logging
import os
import sys
import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module

import click

from gbdtlr_spark import __version__
from gbdtlr_spark.cli.terminal import VisibleStream, visible
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.progress import log
from gbdtlr_spark.spark.errors import cause_of

COMMANDS = [
    "train",
    "evaluate",
    "compare",
    "score",
    "monitor",
    "explain",
    "export",
    "refresh",
    "stream",
    "registry",
    "daily",
    "backtest",
    "settings",
]


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, context: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return import_module(f"gbdtlr_spark.cli.{name}").command if name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def gbdtlr() -> None:
    """Boosted trees feeding a logistic regression, on Spark: raw table in, calibrated model out.

    Start with: gbdtlr train --input TABLE --label COLUMN --output MODEL

    Results go to standard output and progress to standard error. The exit code is 0 when done, 2 for a
    problem with the config or the data, and 1 for anything else.
    """


class _Elapsed(logging.Formatter):
    started = time.time()

    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno < logging.WARNING else "Warning: "
        return f"[{record.created - self.started:5.0f}s] {level}{visible(record.getMessage())}"


def _handler() -> logging.Handler:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return logging.StreamHandler()
    from rich.console import Console

    from gbdtlr_spark.cli.progress_bar import BarHandler

    return BarHandler(Console(file=sys.stderr))  # the stream itself, since the bar is drawn with codes


@contextmanager
def _terminal() -> Iterator[None]:
    """A notebook that calls `main` gets its own logging and streams back."""
    handler, before = _handler(), (log.handlers, log.propagate, log.level)
    handler.setFormatter(_Elapsed())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        with redirect_stdout(VisibleStream(sys.stdout)), redirect_stderr(VisibleStream(sys.stderr)):
            yield
            handler.flush()
    finally:
        log.handlers, log.propagate, level = before
        log.setLevel(level)


@_terminal()
def main(arguments: Sequence[str] | None = None) -> None:
    warnings.filterwarnings("ignore", module="pyspark")
    warnings.filterwarnings("ignore", message="PySpark does not yet fully support pandas")  # rows travel as Arrow
    # Success returns, since some platforms count any SystemExit as a failure. A failure's last line starts "Error: ".
    try:
        gbdtlr.main(arguments, prog_name="gbdtlr", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit("Error: Interrupted.")
    except Exception as error:
        if not (is_users := isinstance(error, UserError)):
            traceback.print_exc()
        click.echo(f"Error: {error if is_users else cause_of(error)}", err=True)
        sys.exit(2 if is_users else 1)
