"""Output and exit statuses."""

import ctypes
import json
import os
import shutil
import sys
import textwrap
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING

import typer

from gammacert.errors import (
    DivergedError,
    ExplainedError,
    StoppedError,
    UsageError,
    describe,
    with_flags,
)
from gammacert.reports.text import printable

if TYPE_CHECKING:
    from gammacert.api.results import Results

NOT_MET, BAD_USAGE, SOME_ERRORS, STOPPED, INTERRUPTED = 1, 2, 3, 4, 130


def say(text: object) -> None:
    """Prose is wrapped for a terminal, and left in single lines for a log."""
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else sys.maxsize
    for line in str(text).split("\n"):
        write(textwrap.fill(printable(line), width, break_long_words=False, break_on_hyphens=False))


def write(text: str) -> None:
    """A reader such as `head` may have gone, which must not change the exit status."""
    with suppress(BrokenPipeError):
        typer.echo(text)


def complain(text: object) -> None:
    # The exit status must come through even where the message cannot.
    with suppress(OSError):
        typer.echo(printable(text), err=True)


@contextmanager
def explained() -> Iterator[None]:
    """End any failure with a message and its status. Python's own status, 1, means "not met"."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"Warning: {message}")
            yield
    except BaseException as error:
        if os.environ.get("GAMMACERT_TRACEBACK"):
            for line in traceback.format_exc().splitlines():
                complain(line)
        message, status = _explanation(error)
        complain(message)
        raise typer.Exit(status) from None
    finally:
        _drop_unwritable_output()


def _explanation(error: BaseException) -> tuple[str, int]:
    resume = "What --out has stored is safe, and the same command resumes from it."
    text = with_flags(error.message) if isinstance(error, ExplainedError) else ""
    match error:
        case UsageError():
            return f"Error: {text}", BAD_USAGE
        case DivergedError():
            return f"Stopped: {text}", STOPPED
        case StoppedError():
            return f"Stopped: {text} {resume}", STOPPED
        case OSError() | MemoryError():
            return f"Stopped by {describe(error)}. Put that right first. {resume}", STOPPED
        case KeyboardInterrupt():
            return f"Interrupted. {resume}", INTERRUPTED
    hint = "Set GAMMACERT_TRACEBACK=1 to see where it was raised."
    return f"Stopped by an unexpected {describe(error)}. {hint}", STOPPED


def _drop_unwritable_output() -> None:
    """Python would try it again at exit, and then replace our status with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whatever a model prints from Python or from C."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        # What is still in a buffer would come out after the switch back.
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


def show(results: "Results", as_json: bool = False) -> int:
    """Print the summary, and return the exit status."""
    decision, require = results.decision, results.manifest.arguments.require
    if as_json:
        gate = {"require": require, "gated_share": results.figures.gated_share, "met": decision.met}
        write(json.dumps(results.summary() | ({} if decision.met is None else gate), indent=2))
    else:
        say(results)
        if results.folder is not None:
            say(f"\nReport: {results.folder / 'report.html'}")
    if decision.met is False:
        complain(f"Not met: {decision.brief}")
        return NOT_MET
    if decision.met and not as_json:
        say(f"Met: {decision.brief}")
    return SOME_ERRORS if results.errors else 0
