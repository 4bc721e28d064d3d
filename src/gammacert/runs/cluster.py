"""Share a run's inputs among Ray workers. Verdicts return in order, to the one writer."""

import importlib.metadata
import math
import sys
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from gammacert.data.inputs import Input
from gammacert.engine import devices
from gammacert.engine.jobs import Finished
from gammacert.errors import UsageError, describe
from gammacert.methods.method import Method
from gammacert.python_code import USER_MODULES
from gammacert.runs.identity import describe_model
from gammacert.runs.plan import Plan
from gammacert.runs.ray_session import ray_session
from gammacert.runs.worker import Worker, WorkerConfig

_CHUNK_SECONDS, _CHUNK_BYTES, _CHUNK_INPUTS = 1.5, 32 * 1024**2, 1024
_TRIES = 4
# With no worker running for this long, none is coming.
_PATIENCE = 600


@dataclass(eq=False)
class _Chunk:
    inputs: list[Input] = field(default_factory=list)
    pickled: list[bytes] = field(default_factory=list)
    tries: int = 0
    outcomes: list[Finished] | None = None


class Cluster:
    def __init__(self, ray: Any, workers: int | None, use_gpus: bool) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cores = [int(node.get("CPU", 0)) for node in nodes]
        gpus = int(sum(node.get("GPU", 0) for node in nodes)) * use_gpus
        if gpus:
            cores = [count for count, node in zip(cores, nodes, strict=True) if node.get("GPU")]
        self._ray, self._size = (
            ray,
            workers or gpus or max(sum(count // 2 for count in cores), sum(map(bool, cores)), 1),
        )
        # The most cores that each worker can have, given that none spans two nodes.
        shares = range(max(cores, default=0), 0, -1)
        self._cores = next((n for n in shares if sum(c // n for c in cores) >= self._size), 0)
        if not self._cores:
            raise UsageError(
                f"The cluster has {sum(cores)} cores. Ask for no more workers than that."
            )
        self._gpus = gpus and 1 / math.ceil(self._size / gpus)

    @classmethod
    @contextmanager
    def joined(cls, plan: Plan) -> Iterator["Cluster"]:
        request, device = plan.subject.request, plan.evaluator.network.device
        # A reduced precision is another model on another kind of device.
        free = request.device is None and plan.subject.model.movable and not plan.settings.precision
        gpu = device.index if request.device and device.type == "cuda" else None
        with ray_session(request.ray, request.workers, gpu) as ray:
            yield cls(ray, request.workers, free or device.type == "cuda")

    def __str__(self) -> str:
        return f"{self._size} Ray workers{' with GPUs' if self._gpus else ''}"

    def run(
        self,
        plan: Plan,
        method: Method,
        inputs: Iterable[Input],
        count: int | None,
        on_passes: Callable[[int], None],
    ) -> Generator[tuple[Input, Finished], None, None]:
        """Do what `Evaluator.run` does, for about `count` inputs."""
        request, evaluator, network = plan.subject.request, plan.evaluator, plan.evaluator.network
        assert evaluator.first is not None
        # It is sent from the CPU, so a worker that has a GPU must be free to move it there.
        movable = network.model.movable or network.device.type == "cuda"
        config = WorkerConfig(
            replace(network.model, movable=movable),
            network.criterion,
            evaluator.pipeline,
            method,
            evaluator.first,
            plan.settings.seed,
            network.device.type if request.device or plan.settings.precision else None,
            plan.settings.batch_size or network.batch_size,
            request.out is not None,
            describe_model(network.model, evaluator),
            importlib.metadata.version("gammacert"),
            plan.settings.encoder,
            self._cores,
            count and count // self._size,
        )
        with devices.moved(network.model, devices.CPU):
            stored = self._ray.put(_pickled(self._ray, config))
        kind = self._ray.remote(num_cpus=self._cores, num_gpus=self._gpus)(Worker)
        pool = _WorkerPool(self._ray, lambda: kind.remote(stored), self._size, on_passes)
        try:
            for chunk in pool.work(iter(inputs), count):
                yield from zip(chunk.inputs, chunk.outcomes or (), strict=True)
        finally:
            pool.close()


def _pickled(ray: Any, value: Any) -> bytes:
    for name, module in list(sys.modules.items()) if isinstance(value, WorkerConfig) else ():
        if name.startswith(USER_MODULES):
            ray.cloudpickle.register_pickle_by_value(module)
    try:
        return ray.cloudpickle.dumps(value)
    except Exception as error:
        raise UsageError(
            f"This cannot be sent to workers ({describe(error)}). Run without `--workers` and "
            "`--ray`."
        ) from error


class _WorkerPool:
    """Hands chunks of inputs to the workers that have started, and replaces those that die."""

    def __init__(
        self, ray: Any, start_worker: Callable[[], Any], size: int, on_passes: Callable[[int], None]
    ) -> None:
        self._ray, self._start_worker, self._size, self._on_passes = (
            ray,
            start_worker,
            size,
            on_passes,
        )
        self._calls: dict[Any, tuple[Any, _Chunk]] = {}
        self._loads: Counter[Any] = Counter()
        """How many chunks each ready worker holds."""
        self._again: deque[_Chunk] = deque()
        self._chunk_size, self._failed_starts = 1, 0
        for _ in range(size):
            self._call(start_worker(), _Chunk())

    def work(self, inputs: Iterator[Input], left: int | None) -> Iterator[_Chunk]:
        ordered: deque[_Chunk] = deque()
        exhausted = False
        while ordered or not exhausted:
            # A second chunk waits at each worker, so that it never waits for the writer.
            while (
                self._loads
                and self._loads[worker := min(self._loads, key=self._loads.__getitem__)] < 2
            ):
                if not self._again and not exhausted and len(ordered) < 16 * self._size:
                    chunk = self._next_chunk(inputs, left)
                    left, exhausted = left and left - len(chunk.inputs), not chunk.inputs
                    if not exhausted:
                        ordered.append(chunk)
                        self._again.append(chunk)
                if not self._again:
                    break
                self._loads[worker] += 1
                self._call(worker, self._again.popleft())
            if ordered or not exhausted:
                self._wait()
            while ordered and ordered[0].outcomes is not None:
                yield ordered.popleft()

    def _next_chunk(self, inputs: Iterator[Input], left: int | None) -> _Chunk:
        """Take the next inputs, and fewer towards the end, so that the workers finish together."""
        chunk, most = _Chunk(), min(self._chunk_size, (left or math.inf) / (2 * self._size))
        size = 0
        for one in inputs:
            chunk.inputs.append(one)
            chunk.pickled.append(_pickled(self._ray, replace(one, digest=bytes)))
            size += len(chunk.pickled[-1])
            if len(chunk.inputs) >= most or size > _CHUNK_BYTES:
                break
        return chunk

    def _call(self, worker: Any, chunk: _Chunk) -> None:
        self._calls[worker.judge.remote(chunk.pickled)] = worker, chunk

    def _wait(self) -> None:
        ready, _ = self._ray.wait(list(self._calls), timeout=None if self._loads else _PATIENCE)
        if not ready:
            raise ChildProcessError(
                f"No worker could start in {_PATIENCE} s; the cluster may be busy"
            )
        worker, chunk = self._calls.pop(ready[0])
        try:
            chunk.outcomes, seconds = self._ray.get(ready[0])
        except self._ray.exceptions.RayError as error:
            self._replace(worker, chunk, error)
            return
        if not chunk.inputs:
            self._loads[worker], self._failed_starts = 0, 0
            return
        if worker in self._loads:
            self._loads[worker] -= 1
        chunk.pickled = []
        self._on_passes(sum(finished.passes for finished in chunk.outcomes))
        fitting = len(chunk.inputs) * min(_CHUNK_SECONDS / seconds, 4)
        self._chunk_size = min(math.ceil(fitting), _CHUNK_INPUTS)

    def _replace(self, worker: Any, chunk: _Chunk, error: Exception) -> None:
        chunk.tries += 1
        self._failed_starts += not chunk.inputs
        if chunk.tries >= _TRIES or self._failed_starts > self._size + 1:
            doing = f"input {chunk.inputs[0].id} or those after it" if chunk.inputs else "starting"
            cause = str(error).strip().splitlines()[-1]
            raise ChildProcessError(f"Workers keep failing on {doing}: {cause}") from error
        if chunk.inputs:
            self._again.append(chunk)
        if not chunk.inputs or self._loads.pop(worker, None) is not None:
            self._ray.kill(worker)
            self._call(self._start_worker(), _Chunk())

    def close(self) -> None:
        for worker in {*self._loads, *(worker for worker, _ in self._calls.values())}:
            self._ray.kill(worker)
