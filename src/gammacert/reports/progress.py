"""Progress on standard error."""

from collections.abc import Callable
from typing import Self

from rich import progress
from rich.console import Console

from gammacert.errors import with_flags
from gammacert.reports.text import duration, printable
from gammacert.runs.execution import Watcher
from gammacert.runs.forecast import Forecast
from gammacert.runs.manifest import Manifest
from gammacert.runs.records import Record


class StepsBar:
    """One bar, which a log does not get, with lines of text above it, which it does."""

    def __init__(self, shown: bool = True) -> None:
        console = Console(stderr=True, markup=False, emoji=False, highlight=False, quiet=not shown)
        self._live = shown and (console.is_terminal or console.is_jupyter)
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}"),
            console=console,
            transient=True,
            refresh_per_second=3,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("")

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._bar.stop()

    def stage(self, text: str, total: int | None, done: int = 0) -> Callable[[], None]:
        """Start the bar again. Returns the function that advances it."""
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(text, total=total, completed=done)
        return lambda: self._bar.advance(self._task)

    def describe(self, text: str) -> None:
        self._bar.update(self._task, description=text)

    def say(self, text: str) -> None:
        self._bar.console.print(printable(with_flags(text)), soft_wrap=True)


class RunProgress(Watcher):
    def __init__(self, bar: StepsBar, opening: str | None = None) -> None:
        self._bar, self._opening, self._passes = bar, opening, 0

    def start(self, manifest: Manifest, done: int) -> None:
        self._bar.say(self._opening or f"Preprocessing: {manifest.model.preprocessing}")
        if done:
            self._bar.say(f"Resuming after {done:,} inputs.")
        self._advance = self._bar.stage("", manifest.data.inputs, done)

    def expect(self, foresee: Callable[[], Forecast | None], inputs: int | None) -> None:
        if (forecast := foresee()) is None:
            return
        text = f"A proof takes about {forecast.passes:,.0f} passes and {duration(forecast.seconds)}"
        if forecast.cap is not None:
            text += f". --passes stops each input at {forecast.cap:,}, undecided unless refuted"
        elif inputs:
            text += (
                f" an input: up to {forecast.passes * inputs:,.0f} passes and "
                f"{duration(forecast.seconds * inputs)} in all"
            )
        self._bar.say(f"{text}. A refuted input usually takes a few dozen passes.")
        if forecast.is_long(inputs):
            self._bar.say(
                "`audit` takes about 150 passes an input, and bounds how rare failures are."
            )

    def passes(self, count: int) -> None:
        self._passes += count
        self._bar.describe(f"{self._passes:,} passes")

    def record(self, record: Record) -> None:
        self._advance()
