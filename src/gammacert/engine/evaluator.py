"""A model that has been checked on an input, and is ready to answer a method's searches."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch

from gammacert.criteria.criterion import Criterion
from gammacert.data.inputs import Input
from gammacert.engine import devices
from gammacert.engine.device_renderer import choose_renderer
from gammacert.engine.jobs import Assignment, Finished, Job
from gammacert.engine.model_check import check_model
from gammacert.engine.network import Network
from gammacert.engine.renderer import LARGE_INPUT, THREADS, Renderer, threads
from gammacert.engine.scheduler import Scheduler
from gammacert.engine.tuning import Tuner
from gammacert.methods.method import Method
from gammacert.models.model import Model
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.sources.source import Source


@dataclass(frozen=True)
class Evaluator:
    """A pipeline and a checked network. Start and use it inside `devices.evaluating`."""

    pipeline: Pipeline
    network: Network
    first: Input | None = None
    """The input on which the model was checked, decoded; None if no input could be read."""
    repeats: bool = True
    """Whether the model answers the same twice."""

    @classmethod
    def start(
        cls,
        model: Model,
        criterion: Criterion,
        first: Input | None,
        device: torch.device,
        batch_size: int | None = None,
    ) -> "Evaluator":
        """Check the model on its `first` input. The pipeline is a plain one until `using`."""
        network, repeats = Network(model, criterion, device), True
        if first is not None:
            network, repeats = check_model(model, criterion, first.load(), device, batch_size)
        return cls(Pipeline.plain(network.model.preprocess, model.prepare), network, first, repeats)

    def using(self, pipeline: Pipeline) -> "Evaluator":
        return replace(self, pipeline=pipeline)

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
        """Yield each input with its verdict, in order. Only a `tuner` changes the back end."""
        shared = Assignment(method, self.network.criterion, self.renderer, seed, keeps_files)
        numbered = enumerate(self._opening(iter(inputs)))
        jobs = (Job(number, one, opened, shared) for number, (one, opened) in numbered)
        tuner = tuner or Tuner(self.network, enabled=False)
        with closing(Scheduler(self.renderer, tuner, on_passes).run(jobs)) as done:
            for job in done:
                assert job.finished is not None
                yield job.input, job.finished

    def _opening(self, inputs: Iterator[Input]) -> Iterator[tuple[Input, Callable[[], Source]]]:
        """Yield each input with a function that opens it. Large ones are opened ahead."""
        ahead: deque[tuple[Input, Callable[[], Source]]] = deque()
        room, most = devices.memory_for_inputs(self.network.device)[0] // 2, 0

        def open_input(one: Input) -> Source:
            nonlocal most
            source = self.pipeline.open(one.load())
            if source.treatment.thread_safe and math.prod(source.signal.shape) >= LARGE_INPUT:
                most = min(2 * THREADS, room // source.nbytes)
                self.renderer.look_ahead(source)
            return source

        for one in inputs:
            later = threads().submit(open_input, one).result if most else partial(open_input, one)
            ahead.append((one, later))
            while len(ahead) > most:
                yield ahead.popleft()
        yield from ahead
