"""An ONNX graph as a function of a batch, run by ONNX Runtime."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.errors import InputError, UsageError, describe
from gammacert.extras import require
from gammacert.models.onnx_graph import box_outputs, external_files, read_graph, task_of_names
from gammacert.models.outputs import position_of

CUDA = "CUDAExecutionProvider"
_TYPES = {"float": "float32", "double": "float64"} | {
    name: name for name in ("float16", "uint8", "int8", "uint16", "int16", "int32")
}


def onnx_runtime() -> ModuleType:
    """Import ONNX Runtime so that it sends no telemetry. Nothing else may import it."""
    # Its uploader is created as it starts, unless this is set. The call covers Windows' tracing.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = require("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    return runtime


class OnnxNetwork:
    """Runs an ONNX graph. Up to `threads` threads may call it at once, and share the cores.

    It runs at most `rows` at a time, unless the model fixes its batch size. It returns the one
    `output`, in the graph's own type, so that a class index stays an integer. Without one, a
    detector returns the boxes, scores and labels of each image.
    """

    def __init__(
        self,
        source: Path | bytes,
        threads: int = 1,
        rows: int | None = None,
        output: str | int | None = None,
    ) -> None:
        self.source, self._threads, self._rows = source, threads, rows
        self._name = str(source) if isinstance(source, Path) else "The ONNX model"
        self._idle: dict[torch.device, SimpleQueue[Any]] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        with self._session(torch.device("cpu")) as session:
            inputs, outputs = session.get_inputs(), session.get_outputs()
        kind = inputs[0].type.removeprefix("tensor(").removesuffix(")") if inputs else None
        if len(inputs) != 1 or not 2 <= len(inputs[0].shape) <= 5 or kind not in _TYPES:
            found = "; ".join(f"{one.name}, a {one.type} of shape {one.shape}" for one in inputs)
            raise UsageError(
                f"{self._name} takes {found}, and gammacert gives a model one batch. Wrap it in a "
                "function that calls ONNX Runtime with the other inputs, and give that as "
                "FILE.py:NAME."
            )
        self._input, self.kind = inputs[0].name, np.dtype(_TYPES[kind])
        self.outputs: list[str] = [one.name for one in outputs]
        self._asked, self._parts = output, box_outputs(self.outputs) if output is None else None
        # torchvision exports a detector for one image, with no axis for the batch.
        self._unbatched = bool(self._parts) and len(inputs[0].shape) == 3
        self.shape = _sides([1, *inputs[0].shape] if self._unbatched else inputs[0].shape)
        chosen = outputs[
            position_of(self._usual(outputs) if output is None else output, self.outputs)
        ]
        if not chosen.type.startswith("tensor(") or chosen.type == "tensor(string)":
            raise UsageError(
                f"The output {chosen.name} of {self._name} is a {chosen.type}. Pick one that "
                "holds numbers with `--output`, or export it with such an output."
            )
        self.output: str = chosen.name
        self.output_shape = _sides(chosen.shape)

    def _usual(self, outputs: list[Any]) -> str:
        if self._parts:
            return self._parts["boxes"]
        if usual := next((name for name in ("logits", "out") if name in self.outputs), None):
            return usual
        task = task_of_names(self.outputs)
        if task == "embedding":  # The pooled one, rather than one for each patch.
            return str(min(outputs, key=lambda one: len(one.shape)).name)
        # Where no output holds class scores, asking for one would be the wrong remedy.
        if len(self.outputs) == 1 or task:
            return self.outputs[0]
        raise UsageError(
            f"{self._name} returns {', '.join(self.outputs)}. Pick its answer with `--output`."
        )

    def returns(self, output: str | int) -> bool:
        return not self._parts and self.outputs[position_of(output, self.outputs)] == self.output

    def starts_on(self, device: torch.device) -> bool:
        """Whether ONNX Runtime can use this GPU. It lists CUDA even where it cannot load it."""
        with suppress(UsageError), self._session(device):
            return True
        return False

    def in_threads(self, threads: int, rows: int | None) -> "OnnxNetwork":
        """Return the same graph and output with sessions of its own."""
        other = OnnxNetwork(self.source, threads, rows, self._asked)
        other._folder = self._folder
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker may not see our files, so it is sent their contents."""
        if isinstance(self.source, bytes):
            return OnnxNetwork, (self.source, 1, None, self._asked)
        names = [self.source.name, *external_files(read_graph(self.source))]
        files = {name: (self.source.parent / name).read_bytes() for name in names}
        return _from_files, (files, self.source.name, self._asked)

    @contextmanager
    def _session(self, device: torch.device) -> Iterator[Any]:
        if device not in self._idle:
            idle: SimpleQueue[Any] = SimpleQueue()
            for _ in range(self._threads):
                idle.put(self._new_session(device))
            self._idle[device] = idle
        session = self._idle[device].get()
        try:
            yield session
        finally:
            self._idle[device].put(session)

    def _new_session(self, device: torch.device) -> Any:
        runtime = onnx_runtime()
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = max(1, torch.get_num_threads() // self._threads)
        # Between batches its threads would spin on the cores that prepare the next one.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        gpu = (CUDA, {"device_id": device.index or 0, "use_tf32": 0})
        providers = [gpu if device.type == "cuda" else "CPUExecutionProvider"]
        try:
            session = runtime.InferenceSession(self.source, options, providers=providers)
        except Exception as error:  # Its errors derive from nothing more specific.
            remedy = " Give `--device cpu`." if device.type == "cuda" else ""
            message = f"{self._name} cannot be loaded ({describe(error)}).{remedy}"
            raise UsageError(message) from error
        # It falls back to the CPU without a word.
        if device.type == "cuda" and CUDA not in session.get_providers():
            raise UsageError(
                "ONNX Runtime cannot start CUDA. Install onnxruntime-gpu with the CUDA and cuDNN "
                "libraries that it was built for, or give `--device cpu`."
            )
        return session

    def __call__(self, batch: torch.Tensor) -> Any:
        values = self._shaped(batch).cpu().numpy()
        if self.kind.kind in "iu":
            # As a recorder does, a sample past full scale saturates rather than wrapping around.
            limits = np.iinfo(self.kind)
            values = np.rint(values, dtype=float).clip(limits.min, limits.max)
        # A detector's outputs need have no axis for the batch, so it gets one image a call.
        step = self.shape[0] or (1 if self._parts else self._rows or len(values))
        parts = [values[start : start + step] for start in range(0, len(values), step)]
        outputs = [self._run(part, batch.device)[: len(part)] for part in parts]
        return list(chain(*outputs)) if self._parts else np.concatenate(outputs)

    def _run(self, part: NDArray[Any], device: torch.device) -> Any:
        rows, part = self.shape[0] or len(part), part.astype(self.kind, copy=False)
        # A fixed batch is filled up with repeats, whose outputs are dropped.
        full = part if len(part) == rows else np.resize(part, (rows, *part.shape[1:]))
        names = list(self._parts.values()) if self._parts else [self.output]
        with self._session(device) as session:
            outputs = session.run(names, {self._input: full[0] if self._unbatched else full})
        first = outputs[0]
        # A trailing squeeze drops the batch axis of a single row, and a detector may have none.
        if rows == 1 and (first.ndim == 2 if self._parts else first.shape[:1] != (1,)):
            outputs = [output[None] for output in outputs]
        if any(output.shape[:1] != (rows,) for output in outputs):
            raise InputError(
                f"For {rows} inputs {self._name} returns the shape {first.shape}. Export it "
                "with the batch as the first axis of its input and its output."
            )
        if self._parts:
            each = zip(*map(torch.from_numpy, outputs), strict=True)
            return [dict(zip(self._parts, found, strict=True)) for found in each]
        is_vector = sum(side > 1 for side in outputs[0].shape[1:]) <= 1
        return outputs[0].reshape(rows, -1) if is_vector else outputs[0]

    def _shaped(self, batch: torch.Tensor) -> torch.Tensor:
        """Reshape for an input that no layout names: flat, with no channels, or channels last."""
        sides = self.shape[1:]
        if is_flat(sides):
            return batch.reshape(len(batch), *(1 if side == 1 else -1 for side in sides))
        if len(sides) == 2 and batch.ndim == 4:
            return batch.squeeze(1 if batch.shape[1] == 1 else 3)
        if len(sides) == batch.ndim - 1 == 4 and has_channels_last(sides):
            return batch.movedim(2, -1)
        return batch


def is_flat(sides: list[int | None]) -> bool:
    """Whether an input is one run of values: (L), (L, 1) or (1, L)."""
    return len(sides) <= 2 and len(sides) - sides.count(1) == 1


def has_channels_last(sides: list[int | None]) -> bool:
    return sides[-1] in (1, 3) and sides[-3] not in (1, 3)


def _sides(shape: list[Any]) -> list[int | None]:
    return [side if isinstance(side, int) and side > 0 else None for side in shape]


def _from_files(files: dict[str, bytes], graph: str, output: str | int | None) -> OnnxNetwork:
    folder = tempfile.TemporaryDirectory(prefix="gammacert-")
    for name, content in files.items():
        path = Path(folder.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    network = OnnxNetwork(Path(folder.name, graph), output=output)
    network._folder = folder  # Removed when the network is.
    return network
