"""Write a torch model as an ONNX file that describes itself."""

import json
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from gammacert.api.calling import with_options
from gammacert.criteria.classify import Classify
from gammacert.criteria.criterion import Rows, agree
from gammacert.criteria.registry import CRITERIA
from gammacert.criteria.scores import returns_logits, tensor_in
from gammacert.engine.devices import evaluating
from gammacert.engine.onnx_export import exported
from gammacert.errors import UsageError, describe
from gammacert.extras import require
from gammacert.models import description
from gammacert.models.loading import load_model
from gammacert.models.model import Model
from gammacert.models.onnx_graph import read_graph, task_of
from gammacert.models.weights import read_metadata
from gammacert.options import Request
from gammacert.pipeline.input_shape import FOR_WHOLE_CLIPS, input_shape
from gammacert.pipeline.normalising import Normaliser
from gammacert.runs.loading import model_of
from gammacert.runs.store import locked, write_whole
from gammacert.runs.tasks import task_name

_CPU = torch.device("cpu")
_CHECKED_ROWS = (1, 3, 8)


@with_options("export")
def export(request: Request) -> Path:
    """Write a checkpoint, or any torch model, as ONNX that the verbs take without options.

    The graph holds the network. Its metadata holds the preprocessing, the class names, the task,
    the threshold and the smoothing. The file is written only if it gives the model's own outputs.
    A checkpoint whose training is unfinished is exported with a warning.

    Returns:
        The file's path.

    Raises:
        UsageError: If the model cannot be exported faithfully, its task is in doubt, or `out`
            holds something else.

    >>> network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = export(network, f"{folder}/a.onnx", preprocess={"crop": 8})
    ...     load_model(path).preprocess.resize.text
    'centre crop to (8, 8)'
    """
    path = Path(request.out or "")
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"An ONNX file's name ends in .onnx, and {path} does not.")
    model = model_of(request)
    _check_exportable(model)
    model = _with_task(model, request.task)
    shape = input_shape(model.preprocess, model.trained_shape or ())
    text = json.dumps(description.description_of(model) | {"model": model.fingerprint()})
    with locked(path, path.with_name(f".{path.name}.lock")), evaluating(model, _CPU):
        content = _as_onnx(model, shape, text)
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise UsageError(
                f"{path} exists, and differs from this export. It was left as it is. Remove it, "
                "or use another `--out`."
            )
        with tempfile.TemporaryDirectory() as folder:
            (draft := Path(folder, path.name)).write_bytes(content)
            _check_agreement(model, written := load_model(draft), shape)
            _check_stands_alone(replace(written, name=model.name), draft, shape)
        write_whole(path, content)
    _warn_if_unfinished(request.weights or request.model)
    return path


def _with_task(model: Model, task: object) -> Model:
    """Give the model all that the verbs would know of its task, which a graph does not show."""
    if task is not None:
        if ":" in (task := task_name(task, model)):
            raise UsageError(
                "A file cannot carry a task of your own. Give that `--task` to the verbs."
            )
        model = replace(model, task=None if task == "classify" else task)
    elif model.task is None and isinstance(model.threshold, list):
        model = replace(model, task="multi-label")
    has_findings = CRITERIA[model.task or "classify"].labels == "findings"
    if has_findings and model.threshold is None and returns_logits(model):
        return replace(model, threshold=0.0)
    return model


def _check_stands_alone(written: Model, path: Path, shape: tuple[int, ...]) -> None:
    """Refuse what the verbs would refuse. Other tasks take their tolerances from the verb."""
    if not CRITERIA[task := task_name(None, written)].takes_threshold:
        return
    batch = _random_batch(written, 4, shape)
    try:
        criterion = CRITERIA[task].of(written)
        if isinstance(criterion, Classify):
            # On noise, logits can look like sigmoids by chance. The graph shows what they are.
            network: Any = written.forward
            seeming = task_of(read_graph(path), network.output, network.output_shape)
            criterion = replace(criterion, returns_logits=seeming is None)

        def rows(inputs: torch.Tensor) -> Rows:
            outputs = _outputs(written, inputs)
            return criterion.rows(outputs, len(outputs))

        criterion.fitted(rows(batch), lambda: rows(torch.cat([30 * batch + 1, -30 * batch - 1])))
    except UsageError as error:
        remedy = "" if "`--task" in error.message else " If that is not its task, give `--task`."
        raise UsageError(
            f"Nothing was written, since the verbs would refuse the file under the task {task}. "
            f"{error.message}{remedy}"
        ) from None


def _warn_if_unfinished(checkpoint: Any) -> None:
    # Most models are no file, and most files have no history.
    with suppress(KeyError, TypeError, ValueError):
        history = json.loads(read_metadata(Path(checkpoint))["training"])
        if (done := len(history["epochs"])) < (planned := history["settings"]["epochs"]):
            warnings.warn(
                f"{Path(checkpoint)} is unfinished: it holds epoch {done} of {planned}. The same "
                "`train` command resumes it.",
                stacklevel=1,
            )


def _check_exportable(model: Model) -> None:
    if not isinstance(model.forward, torch.nn.Module) or model.precision:
        raise UsageError(
            f"Only a torch module in float32 can be exported, and {model.name} is none."
        )
    if model.prepare is not None:
        raise UsageError(
            "The model's `prepare` step is Python code, which an ONNX file cannot carry. Give "
            "its steps with `--preprocess`, or move them into the network."
        )


class _Scores(torch.nn.Module):
    """Takes the scores out of a library's output object, which ONNX has no form for."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        # Calling eval() would call the network's own train(), which may start a training job.
        self.network, self.task, self.training = model.module, model.task, False

    def forward(self, batch: torch.Tensor) -> Any:
        return _scores(self.network(batch), self.task)


def _scores(outputs: Any, task: str | None) -> Any:
    return tensor_in(outputs, *(("out", "logits") if task == "segmentation" else ("logits",)))


def _outputs(model: Model, batch: torch.Tensor) -> Any:
    with torch.no_grad():
        return model.forward(_normalised(model, batch))


def _normalised(model: Model, batch: torch.Tensor) -> torch.Tensor:
    return Normaliser(model.preprocess, _CPU, torch.contiguous_format)(batch)


def _as_onnx(model: Model, shape: tuple[int, ...], text: str) -> bytes:
    onnx, example = require("onnx", "onnx"), torch.full((2, *shape), 0.5)
    try:
        outputs = _outputs(model, example)
        if not isinstance(scores := _scores(outputs, model.task), torch.Tensor):
            raise TypeError(
                f"it returns a {type(scores).__name__}; pick one tensor with `--output`"
            )
        network = model.module if scores is outputs else _Scores(model)
        file = onnx.load_from_string(exported(network, _normalised(model, example)))
    except Exception as error:  # The user's code runs here, and so do two exporters.
        has_depth = any(isinstance(part, torch.nn.Conv3d) for part in model.module.modules())
        if has_depth and _normalised(model, example).ndim < 5:
            raise UsageError(
                f"{model.name} has 3-D convolutions, and cannot be exported for still images. "
                f"{FOR_WHOLE_CLIPS}"
            ) from error
        raise UsageError(
            f"{model.name} cannot be exported for inputs of shape {shape} ({describe(error)}). "
            "Nothing was written. The verbs still take it as it is."
        ) from error
    (output,) = file.graph.output
    kind = output.type.tensor_type.elem_type
    output.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, ["rows", *scores.shape[1:]]))
    # torch notes the source file of each step, with the folders of this machine.
    for part in (file.graph, *file.graph.node):
        part.ClearField("metadata_props")
    onnx.helper.set_model_props(file, {description.KEY: text})
    content: bytes = file.SerializeToString()
    return content


def _random_batch(model: Model, rows: int, shape: tuple[int, ...]) -> torch.Tensor:
    """Draw seeded noise, from full scale in the first row to faint in the last."""
    generator = torch.Generator().manual_seed(rows)
    batch = torch.empty(rows, *shape).uniform_(model.preprocess.lowest, 1, generator=generator)
    return batch * torch.logspace(0, -1.5, rows).view(-1, *[1] * len(shape))


def _check_agreement(model: Model, written: Model, shape: tuple[int, ...]) -> None:
    """Refuse a file that differs from the model on inputs that the exporter did not see."""
    ours, theirs = model.preprocess.resize, written.preprocess.resize
    channels = model.preprocess.channels or 3
    if (ours and ours.on_samples(channels)) != (theirs and theirs.on_samples(channels)):
        raise UsageError(
            "The model's resizing cannot be carried exactly. Nothing was written. Give size, crop "
            "and resampler with `--preprocess`."
        )
    for rows in _CHECKED_ROWS:
        batch = _random_batch(model, rows, shape)
        try:
            same = agree(_scores(_outputs(model, batch), model.task), _outputs(written, batch))
        except Exception:  # As where the graph has frozen the example's batch size.
            same = False
        if not same:
            raise UsageError(
                f"As ONNX, {model.name} gives other outputs on a batch of {rows}. Nothing was "
                "written. Take any randomness, and any branching on values, out of its `forward`."
            )
