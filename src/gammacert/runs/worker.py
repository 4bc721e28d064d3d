"""One worker of a cluster: the same pipeline, engine and method as a single process has."""

import importlib.metadata
import pickle
import time
from contextlib import ExitStack
from dataclasses import dataclass

import torch

from gammacert.criteria.criterion import Criterion
from gammacert.data.inputs import Input
from gammacert.engine.devices import choose_device, evaluating
from gammacert.engine.evaluator import Evaluator
from gammacert.engine.jobs import Finished
from gammacert.engine.tuning import Tuner
from gammacert.errors import UsageError
from gammacert.methods.method import Method
from gammacert.models.model import Model
from gammacert.pipeline.pipeline import Pipeline
from gammacert.runs.identity import describe_model, same_model
from gammacert.runs.manifest import ModelInfo


@dataclass(frozen=True)
class WorkerConfig:
    model: Model
    criterion: Criterion
    pipeline: Pipeline
    method: Method
    first: Input
    seed: int
    device: str | None
    batch_size: int | None
    keeps_files: bool
    described: ModelInfo
    """The model as the writer sees it."""
    version: str
    encoder: str | None
    threads: int
    inputs: int | None
    """About how many this worker will get."""


class Worker:
    def __init__(self, pickled_config: bytes) -> None:
        config: WorkerConfig = pickle.loads(pickled_config)
        if config.version != importlib.metadata.version("gammacert"):
            raise UsageError(f"Every node needs gammacert {config.version}.")
        if config.encoder != config.pipeline.storage.encoder:
            raise UsageError(f"Every node needs {config.encoder}.")
        torch.set_num_threads(config.threads)
        self._config, self._stack, model = config, ExitStack(), config.model
        device = choose_device(model, config.device)
        self._stack.enter_context(evaluating(model, device))
        checked = Evaluator.start(model, config.criterion, config.first, device, config.batch_size)
        self._evaluator = checked.using(config.pipeline)
        here = describe_model(model, self._evaluator)
        if config.described.behaviour and not same_model(config.described, here):
            raise UsageError("The model answers differently there. Install the same libraries.")
        self._tuner = Tuner(checked.network, config.inputs)

    def judge(self, pickled_inputs: list[bytes]) -> tuple[list[Finished], float]:
        """Return what became of each input, and the seconds that they took."""
        began, config = time.perf_counter(), self._config
        inputs = map(pickle.loads, pickled_inputs)
        jobs = self._evaluator.run(
            config.method, inputs, config.seed, tuner=self._tuner, keeps_files=config.keeps_files
        )
        return [finished for _, finished in jobs], time.perf_counter() - began
