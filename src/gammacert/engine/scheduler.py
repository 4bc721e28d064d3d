"""Runs many inputs' searches at once, so that rounds of ten passes still fill a batch."""

import gc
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
from gammacert.engine.failures import (
    as_input_error,
    is_device_failure,
    is_out_of_memory,
    release,
    stop_if_transient,
)
from gammacert.engine.jobs import Job
from gammacert.engine.launching import (
    Launcher,
    Pending,
    launch_singly,
    launch_streamed,
    planes_at_once,
)
from gammacert.engine.network import Network
from gammacert.engine.renderer import Piece, Renderer
from gammacert.engine.tuning import Tuner
from gammacert.pipeline.queries import Query

Batch = list[tuple[Job, Piece]]

_MOST_PASSED_OVER = 8
"""So many batches of other shapes may be passed over, in search of passes to fill a padded one."""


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


def _attempt(pending: Pending) -> Rows | Exception:
    """Return a batch's rows, or its error after the memory that the error holds is freed.

    Returning it ends its handling, so that the errors of later tries are not chained to it.
    """
    try:
        return pending()
    except Exception as error:  # The model is the user's code, and one input may break it.
        release(error)
        return error


def _passes(batch: Batch) -> int:
    return sum(piece.passes for _, piece in batch)


def _split(batch: Batch, size: int) -> list[Batch]:
    """Cut a batch into parts of `size` passes, in order. The last part may be shorter."""
    parts: list[Batch] = []
    room = 0
    for job, piece in batch:
        while piece.passes:
            if not room:
                parts.append([])
                room = size
            stop = min(piece.start + room, piece.stop)
            parts[-1].append((job, piece._replace(stop=stop)))
            room -= stop - piece.start
            piece = piece._replace(start=stop)
    return parts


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
        self._open: deque[Job] = deque()
        self._waiting: deque[Job] = deque()
        """The open jobs whose query has passes that are not launched yet, the oldest first."""
        self._launched: deque[_Launched] = deque()
        self._launcher, self._exhausted = Launcher(), False
        self._collected = False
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
        if self._exhausted and best.rows:
            alike = (job.unsent for job in self._waiting if job.shape == self._waiting[0].shape)
            if sum(alike) < best.rows:
                return True
        # Rounded, so that a few passes that run alone do not count as a further batch.
        under_way = round(sum(one.share for one in self._launched))
        return under_way > best.batches_ahead or not best.batches_ahead

    def _is_alone(self, query: Query) -> bool:
        return query.alone and not self._plain.is_reference

    def _rows(self, job: Job) -> int:
        """Return how many of a job's passes make a batch."""
        return min(self._tuner.network_for(job.shape).batch_rows(job.values), self._tuner.most_rows)

    def _fill(self, upcoming: Iterator[Job]) -> list[Batch]:
        """Take a batch's worth of passes, grouped by shape. New inputs are opened as needed.

        Shapes that are not padded share the room of one batch. The first shape that is padded gets
        a whole batch to itself, and any other such shape waits for a later turn.
        """
        batches: dict[object, Batch] = defaultdict(list)
        rooms: dict[tuple[int, ...] | None, float] = {None: 1.0}
        padded, passed_over, backlog = None, [], 0.0
        while rooms[padded] > 1e-9 and backlog < _MOST_PASSED_OVER:
            if not self._waiting:
                if self._open_another(upcoming):
                    continue
                break
            job = self._waiting[0]
            rows, alone = self._rows(job), self._is_alone(job.query)
            room = job.shape if not alone and self._tuner.network_for(job.shape).pads else None
            if room is not None and padded is None:
                padded, rooms[room] = room, 1.0
            if rooms.get(room, 0) <= 1e-9:
                passed_over.append(self._waiting.popleft())
                backlog += job.unsent / rows
                continue
            piece = job.take(job.unsent if alone else max(1, round(rooms[room] * rows)))
            batches[job if alone else job.shape].append((job, piece))
            rooms[room] -= piece.passes / rows
            if not job.unsent:
                self._waiting.popleft()
        self._waiting.extendleft(reversed(passed_over))
        return list(batches.values())

    def _open_another(self, upcoming: Iterator[Job]) -> bool:
        """Open the next input, and return whether there was one and memory for it."""
        if self._exhausted or (self._open and self._spare_bytes < 0):
            return False
        if (new := next(upcoming, None)) is None:
            self._exhausted = True
            return False
        self._open.append(new)
        self._tuner.progress += 0.5
        self._requeue(new)
        return True

    def _requeue(self, job: Job) -> None:
        """Queue a job again after it has moved on, to its next query or to its verdict."""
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
            if 2 * _passes(batch) < (network.rows or 0):  # It would be mostly padding.
                network = self._plain
        try:
            launched = self._start(batch, network)
        except Exception as error:  # Answers must stay in order, so it waits for its turn.
            release(error)
            launched = _Launched(batch, network, partial(_raise, error))
        self._launched.append(launched._replace(share=share))

    def _start(self, batch: Batch, network: Network) -> _Launched:
        pieces = [piece for _, piece in batch]
        if pieces[0].source.streamed_planes:
            pending = launch_streamed(network, self._renderer, pieces, self._tuner.most_planes)
            return _Launched(batch, network, pending)
        if self._renderer.pipeline.varies_in_length:
            return _Launched(batch, network, launch_singly(network, self._renderer, pieces))
        rendered = self._renderer.render(pieces)
        began = time.perf_counter(), time.thread_time()
        return _Launched(batch, network, self._launcher.launch(network, rendered), rendered, began)

    def _land(self) -> None:
        batch, network, pending, rendered, (wall, busy), _ = self._launched.popleft()
        rows = _attempt(pending)
        if isinstance(rows, Exception):
            # The next try needs the memory of every batch that is only kept for the tuner.
            del pending, rendered
            self._launched = deque(one._replace(rendered=None) for one in self._launched)
            self._launcher.close()
            if network in (self._plain, self._plain.reference):
                self._recover(batch, network, rows)
            elif self._run_now(batch, self._plain):
                self._tuner.abandon(network)
            return
        wall, busy = time.perf_counter() - wall, time.thread_time() - busy
        self._hand_out(batch, rows)
        if rendered is not None and not self._is_alone(batch[0][1].query):
            self._tuner.note(rendered, wall, busy, self._launcher.close)

    def _run_now(self, batch: Batch, network: Network) -> bool:
        """Run a batch to its end, and return whether none of its inputs had to be blamed."""
        left = [(job, piece) for job, piece in batch if not job.finished]
        if not left:
            return False
        if _passes(left) > self._tuner.most_rows:
            return self._run_in_parts(left, network, self._tuner.most_rows)
        rows = _attempt(lambda: self._start(left, network).pending())
        if isinstance(rows, Exception):
            return self._recover(left, network, rows)
        self._hand_out(left, rows)
        return True

    def _run_in_parts(self, batch: Batch, network: Network, size: int) -> bool:
        blameless = [self._run_now(part, network) for part in _split(batch, size)]
        return all(blameless)

    def _recover(self, batch: Batch, network: Network, error: Exception) -> bool:
        """Halve a failed batch until it runs, or until one pass shows which input is at fault.

        If no input is at fault then the size was, and later batches are kept that small. Returns
        whether none of the inputs had to be blamed.
        """
        tuner, (job, piece) = self._tuner, batch[0]
        too_large = is_out_of_memory(error)
        if too_large and not self._collected:
            # A discarded trace of the model keeps its weights, since it refers to itself.
            self._collected = True
            gc.collect()
            return self._run_now(batch, network)
        # No smaller batch cures a lost connection, or takes less memory once it is padded.
        if not is_device_failure(error) or (too_large and network.pads):
            stop_if_transient(error)
        if (passes := _passes(batch)) > 1:
            half = (passes + 1) // 2
            blameless = self._run_in_parts(batch, network, half)
            if (too_large or blameless) and not network.pads:
                tuner.most_rows = min(half, tuner.most_rows)
            return blameless
        streamed = piece.source.streamed_planes and not network.pads
        if streamed and (planes := planes_at_once(network, piece, tuner.most_planes)) > 1:
            before, tuner.most_planes = tuner.most_planes, (planes + 1) // 2
            if not (blameless := self._run_now(batch, network)):
                tuner.most_planes = before
            return blameless
        cause = as_input_error(error)
        if not job.finished:
            job.fail(cause)
            self._requeue(job)
        return False

    def _hand_out(self, batch: Batch, rows: Rows) -> None:
        self._on_passes(len(rows))
        stop = 0
        for job, piece in batch:
            start, stop = stop, stop + piece.passes
            if not job.finished and job.receive(rows[start:stop]):
                self._requeue(job)
