"""A model that has been checked on an input, and is ready to answer a method's searches."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

from gammacert.data.inputs import Input
from gammacert.engine import devices
from gammacert.engine.device_renderer import choose_renderer
from gammacert.engine.jobs import Assignment, Finished, Job
from gammacert.engine.network import Network
from gammacert.engine.renderer import LARGE_INPUT, THREADS, Renderer, threads
from gammacert.engine.scheduler import Scheduler
from gammacert.engine.tuning import Tuner
from gammacert.methods.method import Method
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.sources import Source


@dataclass(frozen=True)
class Evaluator:
    """Use it inside `devices.evaluating`."""

    pipeline: Pipeline
    network: Network
    first: Input | None = None
    """The input on which the model was checked, decoded; None if no input could be read."""
    repeats: bool = True
    """Whether the model answers the same twice."""

    @cached_property
    def renderer(self) -> Renderer:
        wanted = self.first is not None and devices.is_accelerator(self.network.device)
        first = self.pipeline.open(self.first.load()) if self.first and wanted else None
        return choose_renderer(self.pipeline, self.network.device, first)

    def run(
        self,
        method: Method,
        inputs: Iterable[Input],
        seed: int,
        *,
        tuner: Tuner | None = None,
        keeps_files: bool = False,
        on_passes: Callable[[int], None] = lambda passes: None,
    ) -> Generator[tuple[Input, Finished], None, None]:
        """Each input with its verdict, in order. Without a `tuner`, the back end never changes."""
        shared = Assignment(method, self.network.criterion, self.renderer, seed, keeps_files)
        numbered = enumerate(self._opening(iter(inputs)))
        jobs = (Job(number, one, opened, shared) for number, (one, opened) in numbered)
        tuner = tuner or Tuner(self.network, enabled=False)
        with closing(Scheduler(self.renderer, tuner, on_passes).run(jobs)) as done:
            for job in done:
                assert job.finished is not None
                yield job.input, job.finished

    def _opening(self, inputs: Iterator[Input]) -> Iterator[tuple[Input, Callable[[], Source]]]:
        """Each input, with a function that gives it opened. Large ones are opened ahead."""
        ahead: deque[tuple[Input, Callable[[], Source]]] = deque()
        room, most = devices.memory_for_inputs(self.network.device)[0] // 2, 0

        def open_input(one: Input) -> Source:
            nonlocal most
            source = self.pipeline.open(one.load())
            if self.pipeline.thread_safe and math.prod(source.signal.shape) >= LARGE_INPUT:
                most = min(2 * THREADS, room // source.nbytes)
                self.renderer.look_ahead(source)
            return source

        for one in inputs:
            later = threads().submit(open_input, one).result if most else partial(open_input, one)
            ahead.append((one, later))
            while len(ahead) > most:
                yield ahead.popleft()
        yield from ahead
