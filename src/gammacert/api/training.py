"""Train a model for the audit that it failed, or for a smoothing."""

import dataclasses
import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from gammacert.api.calling import with_options
from gammacert.criteria.criterion import agree
from gammacert.data.depth import check_depth
from gammacert.data.inputs import Dataset
from gammacert.data.labels import Labelling
from gammacert.engine.devices import choose_device, keep_freed_memory
from gammacert.engine.failures import is_out_of_memory
from gammacert.errors import DivergedError, UsageError
from gammacert.models.checkpoint import checkpoint_bytes
from gammacert.models.description import description_of
from gammacert.models.loading import load_model
from gammacert.models.model import Model
from gammacert.options import Request
from gammacert.pipeline.media.registry import medium_for
from gammacert.reports.progress import StepsBar
from gammacert.runs.loading import data_of
from gammacert.runs.smoothing import filled, with_curve
from gammacert.runs.store import locked
from gammacert.training.augmentation import Augmentation
from gammacert.training.changes import Changes
from gammacert.training.classifier import Classifier
from gammacert.training.distillation import teacher_from
from gammacert.training.examples import Examples, collect
from gammacert.training.history import History
from gammacert.training.loop import Epoch, Recipe, Trainer, seed_generators
from gammacert.training.starting import Start, starting_point

_DISTILS = "Mending: the model learns to give its own plain outputs on changed inputs too."
_LEARNS_LABELS = (
    "The starting model gets too much of this data wrong to mend, so it learns the labels."
)
_ONLY_CLASSIFIERS = "`train` trains only classifiers, which choose one class for each input."


@dataclass(frozen=True)
class Training:
    """Pass it, or its `path`, to any verb: as the model, or as the `weights` of `weights_for`."""

    path: Path
    epochs: list[Epoch]
    skipped: list[str]
    new_head: str | None = None
    """Why the head of the starting model was replaced, if it was."""
    weights_for: str | None = None
    """The model that the checkpoint holds the weights of. None if it stands alone."""
    held_out: int = 0
    """How many inputs the accuracies are measured on."""
    accuracy_before: float | None = None
    """The starting model's plain accuracy on those, unless its head was replaced."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        lines = [f"Wrote {self.path} after epoch {len(self.epochs)}: {self.epochs[-1]}"]
        if self.accuracy_before is not None:
            lines.append(
                f"Plain accuracy on {self.held_out:,} held-out inputs: {self.accuracy_before:.1%} "
                f"before and {self.epochs[-1].plain_accuracy:.1%} after. If the starting model was "
                "trained on this data, both are too high, so compare the two on test data."
            )
        if self.weights_for:
            lines.append(f"It holds weights. Use it as: {self.weights_for} --weights {self.path}")
        if self.new_head:
            lines.append(self.new_head)
        if self.skipped:
            lines.append(f"Skipped {len(self.skipped):,} unreadable, such as {self.skipped[0]}")
        return "\n".join(lines)


@with_options("train")
def train(request: Request) -> Training:
    """Fine-tune `start`, or train `architecture` from scratch, and save a checkpoint as `out`.

    With `vary` or `store` it is trained for `audit`, and otherwise for a smoothing. The checkpoint
    is saved after every epoch, and the same call resumes it. `start` itself is never changed.

    Returns:
        The checkpoint's path and each epoch's figures. A verb takes it as its model or, if
        gammacert cannot build the network itself, as the `weights` of `start`.

    Raises:
        UsageError: If the data has no labels, the model is no classifier, memory runs out, or
            `out` holds another training.
        DivergedError: If the loss stops being a number. The last good epoch stays.

    >>> import numpy as np
    >>> images = np.repeat([30, 220], 2 * 32 * 32 * 3).astype(np.uint8).reshape(4, 32, 32, 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     training = train(images, f"{folder}/a.safetensors", labels=[0, 0, 1, 1], epochs=1)
    >>> len(training.epochs)
    1
    """
    path = Path(request.out or "")
    if path.suffix.lower() != ".safetensors":
        raise UsageError(f"A checkpoint's name ends in .safetensors, and {path} does not.")
    if request.validation > 0.5:
        raise UsageError("`--validation` must be a share from 0 to 0.5.")
    if request.batch_size == 1:
        raise UsageError("`--batch-size` must be at least 2, not 1.")
    request = request.with_(seed=(seed := request.seed or 0))
    dataset = data_of(request, seed, frames=1).with_labels()
    if not path.exists():
        check_depth(dataset)

    with ExitStack() as stack:
        stack.enter_context(_with_own_remedies())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        seed_generators(seed, torch.device("cpu"))
        start = starting_point(dataset, request)
        if (device := choose_device(start.model, request.device)).type == "cuda":
            stack.enter_context(torch.random.fork_rng([device], device_type="cuda"))
        stack.enter_context(locked(path, path.with_name(f".{path.name}.lock")))
        scratch = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
        originals = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
        history = History(path)
        request = with_curve(request, dataset, history.changes, start.model.smoothing)
        changes = _changes(request, start.model, history, originals)
        bar = stack.enter_context(StepsBar(shown=request.progress))
        examples = _read(dataset, start, changes, scratch, bar)
        model, trainer, settings = _set_up(request, start, changes, examples, device, bar)
        before = trainer.accuracy() if _keeps_answers(request, start) else None
        history.resume(settings, trainer)
        _run_epochs(model, trainer, history, bar)
    weights_for, held_out = model.name if model.recipe is None else None, len(trainer.held)
    return Training(
        path, history.epochs, examples.skipped, start.new_head, weights_for, held_out, before
    )


def _keeps_answers(request: Request, start: Start) -> bool:
    return request.start is not None and start.misfit is None


def _read(
    dataset: Dataset, start: Start, changes: Changes | Augmentation, file: IO[bytes], bar: StepsBar
) -> Examples:
    bar.say(f"Preprocessing: {start.model.describe_preprocessing()}")
    if start.new_head:
        bar.say(start.new_head)
    labelling = Labelling(dataset, start.model.class_names(), start.classes)
    reading = bar.stage("Reading", dataset.size)
    examples = collect(dataset, start.model, labelling, file, reading, changes.keep)
    for note in labelling.notes():
        bar.say(note)
    return examples


def _set_up(
    request: Request,
    start: Start,
    changes: Changes | Augmentation,
    examples: Examples,
    device: torch.device,
    bar: StepsBar,
) -> tuple[Model, Trainer, dict[str, Any]]:
    """Return the model as it will be saved, its trainer, and the settings that resume it."""
    varied, smoothing = changes.settings(), {}
    if isinstance(changes, Augmentation) and varied:
        smoothing = varied = varied | {"range": request.range and list(changes.range)}
    model = dataclasses.replace(start.model, smoothing=smoothing, trained_shape=examples.shape)
    if model.recipe is None and start.is_librarys:
        _check_loads_again(model, request.start, examples)
    keep_freed_memory()
    classifier, teacher = Classifier(model, device, start.memory_format), None
    if (
        isinstance(changes, Changes)
        and _keeps_answers(request, start)
        and request.consistency is None
    ):
        teacher = teacher_from(classifier, examples)
        varied |= {"mends": teacher is not None}
        bar.say(_DISTILS if teacher else _LEARNS_LABELS)
    recipe = Recipe.of(request, model.module, teacher is not None, len(examples.labels))
    settings = dataclasses.asdict(recipe) | {
        "augmentation": varied or ascii(vars(changes)),
        "preprocessing": model.preprocess.as_data(),
        "start": model.source if request.start is None else model.fingerprint(),
        "data": examples.digest,
    }
    if model.recipe is None:
        settings["description"] = json.dumps(description_of(model))
    return model, Trainer(classifier, examples, changes, recipe, teacher), settings


def _run_epochs(model: Model, trainer: Trainer, history: History, bar: StepsBar) -> None:
    for done in range(len(history.epochs), trainer.recipe.epochs):
        name = f"Epoch {done + 1} of {trainer.recipe.epochs}"
        try:
            epoch = trainer.run_epoch(done, bar.stage(name, trainer.steps))
        except DivergedError as error:
            kept = f"{history.path} keeps epoch {done}." if done else "Nothing was saved."
            raise DivergedError(
                f"{error.message} {kept} Lower `--learning-rate` or `--consistency`."
            ) from None
        history.save(epoch, model, trainer)
        bar.say(f"{name}: {epoch}")


@contextmanager
def _with_own_remedies() -> Iterator[None]:
    """Training shares its checks with the verbs, whose remedies are not all open to it."""
    try:
        yield
    except Exception as error:
        if any(cause and is_out_of_memory(cause) for cause in (error, error.__cause__)):
            raise UsageError(
                "Training ran out of memory. Give a smaller `--batch-size`, or another `--device`, "
                "such as cpu. A checkpoint resumes only at the batch size that it began with."
            ) from error
        if not isinstance(error, UsageError) or not _names_task(error):
            raise
        kept = (one for one in error.message.split(". ") if not _names_task(UsageError(one)))
        cause = "".join(f"{one.removesuffix('.')}. " for one in kept)
        others = "Train any other model in your own loop, with gammacert.Augmentation."
        raise UsageError(f"{_ONLY_CLASSIFIERS} {cause}{others}") from None


def _names_task(error: UsageError) -> bool:
    return any(mention.option == "task" for mention in error.mentions)


def _check_loads_again(model: Model, name: Any, examples: Examples) -> None:
    """A library builds its network from a name and weights, which do not show every setting."""
    with tempfile.TemporaryDirectory() as folder:
        (draft := Path(folder, "start.safetensors")).write_bytes(checkpoint_bytes(model, {}, {}))
        again = load_model(name, weights=draft)
    inputs, _ = examples.batch(np.arange(2), cpu := torch.device("cpu"))
    ours, theirs = (Classifier(one, cpu, torch.contiguous_format) for one in (model, again))
    if not agree(ours.evaluated(inputs), theirs.evaluated(inputs)):
        raise UsageError(
            f"{model.name} with the trained weights would be another network than this one. Build "
            "it in FILE.py:NAME, and train that."
        )


def _changes(
    request: Request, model: Model, history: History, file: IO[bytes]
) -> Changes | Augmentation:
    if request.vary is not None or request.store is not None:
        return Changes(request, model.preprocess, file)
    if request.rounding:
        raise UsageError("`--rounding` goes with `--vary` or `--store`. Add one, or drop it.")
    # A training that is resumed keeps its distribution, whatever the default is.
    request = filled(request, history.changes, "distribution")
    return Augmentation.for_training(request, medium_for(model.preprocess))
