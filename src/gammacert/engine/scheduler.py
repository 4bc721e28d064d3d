"""Runs many inputs' searches at once, so that rounds of ten passes still fill a batch."""

import sys
import time
from bisect import insort
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple, NoReturn

import torch

from gammacert.criteria.criterion import Rows
from gammacert.engine import devices
from gammacert.engine.failures import as_input_error, is_out_of_memory
from gammacert.engine.jobs import Job
from gammacert.engine.launching import Launcher, Pending
from gammacert.engine.network import Network
from gammacert.engine.renderer import Piece, Renderer
from gammacert.engine.slices import launch_by_slice
from gammacert.engine.tuning import Tuner
from gammacert.pipeline.queries import Query

Batch = list[tuple[Job, Piece]]


class _Launched(NamedTuple):
    batch: Batch
    network: Network
    pending: Pending
    rendered: torch.Tensor | None = None
    began: tuple[float, float] = (0, 0)
    """By the wall clock, and by this thread's processor time."""
    share: float = 1
    """How much of a batch it counts for."""


def _raise(error: Exception) -> NoReturn:
    raise error


class Scheduler:
    """Launches a batch and, where the model runs meanwhile, goes on to plan and fill the next."""

    def __init__(
        self,
        renderer: Renderer,
        tuner: Tuner,
        on_passes: Callable[[int], None] = lambda passes: None,
    ) -> None:
        self._renderer, self._tuner, self._plain = renderer, tuner, tuner.plain
        self._on_passes = on_passes
        self._most_rows = sys.maxsize
        """Lowered whenever memory runs out."""
        self._open: deque[Job] = deque()
        self._waiting: deque[Job] = deque()
        """The open jobs whose query has passes that are not launched yet, the oldest first."""
        self._launched: deque[_Launched] = deque()
        self._launcher, self._exhausted = Launcher(), False
        self._spare_bytes, self._least_bytes = devices.memory_for_inputs(self._plain.device)

    def run(self, jobs: Iterable[Job]) -> Generator[Job, None, None]:
        """Yield each job once it is finished, in order."""
        devices.keep_freed_memory()
        upcoming = iter(jobs)
        with self._launcher:
            while self._open or not self._exhausted:
                for batch in (batches := self._fill(upcoming)):
                    self._launch(batch)
                if self._launched and not batches:
                    self._land()
                while self._launched and self._is_far_enough_ahead():
                    self._land()
                while self._open and self._open[0].finished:
                    self._spare_bytes += self._open[0].reserved_bytes
                    yield self._open.popleft()

    def _is_far_enough_ahead(self) -> bool:
        """Whether to wait for the oldest batch before filling another."""
        best = self._tuner.best
        # A padded batch costs the same however full it is, so the last ones wait to fill up.
        if self._exhausted and sum(job.unsent for job in self._waiting) < (best.rows or 0):
            return True
        # Rounded, so that a few passes that run alone do not count as a further batch.
        under_way = round(sum(one.share for one in self._launched))
        return under_way > best.batches_ahead or not best.batches_ahead

    def _is_alone(self, query: Query) -> bool:
        return query.alone and not self._plain.is_reference

    def _rows(self, job: Job) -> int:
        """How many of its passes make a batch."""
        return min(self._tuner.network_for(job.shape).batch_rows(job.values), self._most_rows)

    def _fill(self, upcoming: Iterator[Job]) -> list[Batch]:
        """A batch's worth of passes, grouped by shape. New inputs are opened as needed."""
        batches: dict[object, Batch] = defaultdict(list)
        room = 1.0
        while room > 1e-9:
            if self._waiting:
                job = self._waiting[0]
                rows, alone = self._rows(job), self._is_alone(job.query)
                piece = job.take(job.unsent if alone else max(1, round(room * rows)))
                batches[job if alone else job.shape].append((job, piece))
                room -= piece.passes / rows
                if not job.unsent:
                    self._waiting.popleft()
            elif self._exhausted or (self._open and self._spare_bytes < 0):
                break
            elif (new := next(upcoming, None)) is None:
                self._exhausted = True
            else:
                self._open.append(new)
                self._tuner.progress += 0.5
                self._requeue(new)
        return list(batches.values())

    def _requeue(self, job: Job) -> None:
        """After a job has moved on, to its next query or to its verdict."""
        needed = job.nbytes if job.finished else max(job.nbytes, self._least_bytes)
        self._spare_bytes += job.reserved_bytes - needed
        job.reserved_bytes = needed
        if not job.finished:
            # Verdicts are stored in order, so taking turns would leave all unstored to the end.
            insort(self._waiting, job, key=attrgetter("number"))
            return
        self._tuner.progress += 0.5
        if job.unsent:
            self._waiting.remove(job)

    def _launch(self, batch: Batch) -> None:
        job, piece = batch[0]
        if self._is_alone(piece.query):
            network, share = self._plain.reference, piece.passes / self._rows(job)
        else:
            network, share = self._tuner.network_for(job.shape), 1.0
        try:
            launched = self._start(batch, network)
        except Exception as error:  # Answers must stay in order, so it waits for its turn.
            launched = _Launched(batch, network, partial(_raise, error))
        self._launched.append(launched._replace(share=share))

    def _start(self, batch: Batch, network: Network) -> _Launched:
        pieces = [piece for _, piece in batch]
        if self._renderer.pipeline.preprocess.by_slice:
            return _Launched(batch, network, launch_by_slice(network, pieces))
        rendered = self._renderer.render(pieces)
        began = time.perf_counter(), time.thread_time()
        return _Launched(batch, network, self._launcher.launch(network, rendered), rendered, began)

    def _land(self) -> None:
        batch, network, pending, rendered, (wall, busy), _ = self._launched.popleft()
        try:
            rows = pending()
        except Exception as error:  # The model is the user's code, and one input may break it.
            self._launcher.close()
            if network in (self._plain, self._plain.reference):
                self._recover(batch, network, error)
            elif self._run_now(batch, self._plain):
                self._tuner.abandon(network)
            return
        wall, busy = time.perf_counter() - wall, time.thread_time() - busy
        self._hand_out(batch, rows)
        if rendered is not None and not self._is_alone(batch[0][1].query):
            self._tuner.note(rendered, wall, busy, self._launcher.close)

    def _run_now(self, batch: Batch, network: Network) -> bool:
        """Returns whether it succeeded as it is."""
        if not (batch := [(job, piece) for job, piece in batch if not job.finished]):
            return False
        try:
            rows = self._start(batch, network).pending()
        except Exception as error:
            self._recover(batch, network, error)
            return False
        self._hand_out(batch, rows)
        return True

    def _recover(self, batch: Batch, network: Network, error: Exception) -> None:
        """Shrink the batches for good if memory ran out, or else find the input at fault."""
        passes = sum(piece.passes for _, piece in batch)
        if is_out_of_memory(error) and passes > 1 and network.rows in (None, 1):
            self._most_rows = min(passes // 2, self._most_rows)
            for job, piece in batch:
                while piece.passes:
                    stop = min(piece.start + self._most_rows, piece.stop)
                    self._run_now([(job, piece._replace(stop=stop))], network)
                    piece = piece._replace(start=stop)
            return
        cause, job = as_input_error(error), batch[0][0]
        if len(batch) > 1:
            for member in batch:
                self._run_now([member], network)
        elif not job.finished:
            job.fail(cause)
            self._requeue(job)

    def _hand_out(self, batch: Batch, rows: Rows) -> None:
        self._on_passes(len(rows))
        stop = 0
        for job, piece in batch:
            start, stop = stop, stop + piece.passes
            if not job.finished and job.receive(rows[start:stop]):
                self._requeue(job)
