"""A progress bar on standard error."""

from collections.abc import Callable

from rich import progress
from rich.console import Console

from gammacert.reports.text import duration, printable
from gammacert.runs.execution import Watcher
from gammacert.runs.forecast import Forecast
from gammacert.runs.records import Record
from gammacert.runs.store import Manifest


class ProgressBar(Watcher):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._passes = 0
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("inputs, {task.fields[passes]:,} passes,"),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self._console,
            transient=True,
            refresh_per_second=3,
            redirect_stdout=False,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )

    def start(self, manifest: Manifest, done: int) -> None:
        self.say(f"Preprocessing: {manifest['model']['preprocessing']}")
        if done:
            self.say(f"Resuming after {done:,} inputs.")
        self._task = self._bar.add_task(
            "", total=manifest["data"]["inputs"], completed=done, passes=0
        )
        self._bar.start()

    def expect(self, foresee: Callable[[], Forecast | None], inputs: int | None) -> None:
        if (forecast := foresee()) is None:
            return
        text = f"A proof takes about {forecast.passes:,.0f} passes and {duration(forecast.seconds)}"
        if inputs:
            text += (
                f" an input: up to {forecast.passes * inputs:,.0f} passes and "
                f"{duration(forecast.seconds * inputs)} in all"
            )
        self.say(f"{text}. A refuted input usually takes a few dozen passes.")

    def say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def passes(self, count: int) -> None:
        self._passes += count
        self._bar.update(self._task, passes=self._passes)

    def record(self, record: Record) -> None:
        self._bar.advance(self._task)

    def stop(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
