"""The table of options. Each row gives a flag of the commands and a keyword of the API.

This module imports no library, so that the command's help is quick.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Path = str | os.PathLike[str]
Range = tuple[float | str, float | str]

ARGUMENTS = {
    "sweep": ("model", "data"),
    "audit": ("model", "data"),
    "scan": ("model", "data"),
    "prove": ("model", "data"),
    "certify": ("model", "data"),
    "predict": ("model", "data"),
    "Smoothed": ("model",),
    "train": ("data", "out"),
    "export": ("model", "out"),
    "conversion-error": ("data",),
}
"""The commands and classes that take options, each with those that it cannot do without."""

# A row names the commands that take its option, as words in one text.
_AS_IT_IS = "sweep audit scan prove "
_BOUNDED = "sweep audit prove certify "
_GATED = _AS_IT_IS + "certify "
_VERBS = _GATED + "predict "
_SERVING = "predict Smoothed "
_RUNNING = _VERBS + "Smoothed "
_LOADING = _RUNNING + "train export "
_READING = _VERBS + "train conversion-error "


@dataclass(frozen=True)
class Option:
    """One row of the table. A criterion from outside the package needs only the first three."""

    name: str
    kind: object
    """Its type in Python."""
    help: str
    commands: str = _AS_IT_IS
    metavar: str | None = None
    panel: str | None = "Model"
    typed_as: object = None
    """Its type on the command line, if it also takes objects. The code that uses it checks it."""
    flag: str | None = None
    """Its flags, if it has a pair such as --flip/--no-flip."""
    only: Literal["command", "api"] | None = None
    also_in_python: str | None = None
    """A command whose function takes it although it is otherwise `only` for the command line."""
    least: float | None = None
    served: bool = False
    """Whether `predict --from` takes it from the certified run."""
    other_help: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Its help under the commands for which it means something else."""

    def is_keyword_of(self, command: str) -> bool:
        return self.only != "command" or command == self.also_in_python

    def help_for(self, command: str) -> str:
        return self.other_help.get(command, self.help)


def _row(commands: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    default = more.pop("default", None)
    described = {"commands": commands, "help": help, "metavar": metavar, "panel": None} | more
    return dataclasses.field(default=default, metadata=described)


def _of_model(commands: str, help: str, metavar: str, **more: Any) -> Any:
    return _row(commands, help, metavar, panel="Model", served=True, **more)


@dataclass(frozen=True)
class Request:
    """What a user asked for, exactly as they gave it. An option that was left out is None."""

    model: object = _row(
        _RUNNING + "export",
        "timm:NAME, torchvision:NAME, hf:NAME, an .onnx or .safetensors file, FILE.py:NAME or "
        "MODULE:NAME. In Python also a torch module, a function or a Model.",
        "MODEL",
        typed_as=str,
    )
    data: object = _row(
        _READING,
        "An image, sound or video, a folder, a CSV of paths and labels, an .npz or Parquet. In "
        "Python also an array, a tensor, a PIL image, a Sound, a Video, or several of these.",
        "DATA",
        typed_as=str,
    )
    _: dataclasses.KW_ONLY

    # What is changed.
    transform: object = _row(
        _RUNNING + "train conversion-error",
        "gamma (default), exposure (of the light), gain (of the encoded values; default for "
        "sound), white-balance, blur, noise[:gaussian], brightness, saturation, contrast[:PIVOT], "
        "rescale[:RESAMPLER], speed and snr (for sound), or FILE.py:NAME. In Python also a "
        "function of an input and a value.",
        "NAME",
        typed_as=list[str],
        served=True,
        other_help={"conversion-error": "gamma (default) or rescale[:RESAMPLER]."},
    )
    range: Range | None = _row(
        _GATED + "train conversion-error",
        "The values to cover, such as 0.5 2, -1EV 1EV or -10dB 10dB. Except for sweep and audit, "
        "they must include the factor 1. A gamma of 2 darkens.",
        "LO HI",
        typed_as=tuple[str, str],
        other_help={"train": "The attacks to train for."},
    )
    vary: object = _row(
        _GATED + "train",
        "For sweep, audit, scan and train, in place of `--transform` and `--range`: a change and "
        "its range, such as gamma=0.8:1.25. Repeat it for several at once, in that order. In "
        "Python a dict from each name or function to its range.",
        "NAME=LO:HI",
        typed_as=list[str],
    )
    curve: str | None = _row(
        _RUNNING + "train",
        "How values relate to light, for exposure, white-balance, blur and noise: "
        "camera[:SHOULDER] (default), srgb, or linear (default for DICOM and NIfTI).",
        "NAME",
        served=True,
    )
    per_channel: bool | None = _row(
        _RUNNING + "train",
        "Give each of red, green and blue a factor of its own.",
        flag="--per-channel/--one-factor",
        served=True,
    )
    rounding: Literal["nearest", "floor", "torchvision"] | None = _row(
        _GATED + "train conversion-error",
        "How a changed input is rounded to integers: nearest, floor or torchvision.",
        "RULE",
    )
    store: object = _row(
        _GATED + "train",
        "How a changed input is saved before the model reads it: lossless, jpeg:QUALITY, "
        "webp:QUALITY, h264:CRF, mp3[:KBITS], opus:KBITS, ogg or FILE.py:NAME. For sweep, audit "
        "and train, the number may be a range, as in jpeg:60:95.",
        "FORMAT",
        typed_as=str,
    )

    # How the verdict is reached.
    tolerance: float | None = _row(
        "audit",
        "An input passes if its answer changes at under this share of the settings (0.05).",
        "SHARE",
    )
    steps: int | None = _row(
        "sweep",
        "How many values to try on each side of neutral, for each change (3).",
        "N",
        least=1,
    )
    step: float | str | None = _row(
        "scan",
        "The distance between the factors tried (0.01), or in stops or decibels: 0.1EV, 1dB.",
        typed_as=str,
    )
    smoothed: bool = _row("scan", "Scan the smoothed model.", default=False)
    method: str | None = _row(
        "certify",
        "map (default), count, or double-smoothing for inputs stored as integers.",
        "NAME",
    )
    distribution: object = _row(
        _SERVING + "scan certify train conversion-error",
        "The distribution of the smoothing factor: rayleigh (default for gamma), inverse-rayleigh, "
        "weibull, frechet, log-normal, log-laplace, log-uniform or FILE.py:NAME. Settings follow a "
        "colon. Exposure, gain and contrast default to a log-uniform:upper=B, which covers "
        "clipping. In Python also a frozen SciPy distribution.",
        "NAME",
        typed_as=str,
        served=True,
    )
    noise: float | None = _row(
        _SERVING + "certify train",
        "The deviation of Gaussian noise on [0, 1], for double smoothing.",
        "STD",
        served=True,
    )
    alpha: float | None = _row(
        _SERVING + "audit certify conversion-error",
        "The chance of a wrong answer, for each input (0.001).",
        served=True,
        other_help={"conversion-error": "The chance that the estimate is too small (0.01)."},
    )
    passes: int | None = _row(
        _SERVING + "scan prove certify",
        "Abstain after this many passes (120; per channel 1000; with noise 4000).",
        least=1,
        other_help={
            "scan": "With `--smoothed`: how many factors to integrate over (600).",
            "prove": "The most passes for an input (no cap).",
            "certify": "The most passes for an input: 800 with `--range`, else 256. For count, it "
            "is n (1000). Per channel, 1000. For double smoothing, 2000.",
        },
    )
    runner_up: bool = _row("certify", "With count: bound the runner-up separately.", default=False)
    accounting: Literal["per-image", "data-set", "paper"] | None = _row(
        "certify", "For double smoothing: per-image (default), data-set or paper.", "NAME"
    )
    coverage: float | None = _row(
        "certify conversion-error",
        "The share of images and factors that the error bound covers (0.9; for data-set 0.99).",
    )
    tau: float | None = _row(
        "certify", "For data-set: the share of factors that it may miss for one image (0.1)."
    )
    samples: int | None = _row(
        "conversion-error", "How many pairs of an image and a factor to draw (2000)."
    )
    from_run: Path | None = _row(
        _SERVING, "Serve exactly the smoothed model that this run certified.", "RUN", typed_as=str
    )
    resized: bool = _row(
        "predict",
        "At the stage resized: the inputs are already resized, so do not resize them again.",
        default=False,
    )

    # The gate.
    require: float | None = _row(
        _GATED,
        "Exit with 1 unless this share of inputs holds on `--range` or `--vary`.",
        "FRACTION",
        only="command",
        also_in_python="sweep",
        other_help={
            "sweep": "The metric must reach this. If it does not, the command exits with 1."
        },
    )
    require_each: float | None = _row(
        _BOUNDED,
        "Each class, finding and subgroup must reach this. For two classes or a finding, that is "
        "the sensitivity and the specificity.",
        "FRACTION",
        only="command",
        also_in_python="sweep",
    )
    on: Literal["worst", "average"] | None = _row(
        "sweep", "Judge the worst of the fixed settings (default), or the average.", "worst|average"
    )
    envelope: bool = _row(
        "sweep",
        "If the requirement is not met, find the largest of the boxes at 1/4, 1/2 and 3/4 of the "
        "ranges that meets it.",
        default=False,
    )
    confidence: float | None = _row(
        _BOUNDED,
        "The confidence of the population bound (0.95). If it is given, a gate judges that bound.",
        "C",
    )

    # Training.
    start: object = _row(
        "train",
        "Fine-tune a copy of this torch model, given as for the verbs.",
        "MODEL",
        typed_as=str,
    )
    architecture: str | None = _row(
        "train",
        "From scratch: cifar-resnet20 (default), 56 or 110, audio-logmel or timm:NAME.",
        "NAME",
    )
    consistency: float | None = _row(
        "train", "The weight of consistency regularisation, such as 10 (0).", least=0
    )
    epochs: int | None = _row(
        "train",
        "60 from scratch, and 10 when fine-tuning. Mending stops after about 150,000 inputs.",
        least=1,
    )
    learning_rate: float | None = _row(
        "train", "The peak learning rate, in place of the usual one.", least=1e-12
    )
    validation: float = _row(
        "train", "The share of the data to hold out, up to 0.5 (0.02).", default=0.02, least=0
    )
    flip: bool = _row(
        "train", "Mirror half of the images (on).", default=True, flag="--flip/--no-flip"
    )
    bfloat16: bool = _row("train", "Train in mixed precision.", default=False)

    # The model, and what counts as the same answer.
    weights: Path | None = _of_model(
        _LOADING,
        "Your own weights, or a checkpoint of train, for a torch model.",
        "FILE",
        typed_as=str,
    )
    preprocess: Path | dict[str, object] | None = _of_model(
        _LOADING,
        "Resizing and normalisation, in place of the model's own.",
        "FILE.toml",
        typed_as=str,
    )
    classes: Sequence[str] | None = _of_model(
        _LOADING, "Class names, in the order of the outputs.", "A,B,...", typed_as=str
    )
    threshold: float | Sequence[float] | None = _of_model(
        _LOADING,
        "Above this, a single output is class 1, a finding is present or a pixel is marked. For "
        "findings or masks, give one for all outputs or one for each.",
        "T[,T...]",
        typed_as=str,
    )
    output: str | int | None = _of_model(
        _LOADING, "Which of several outputs holds the class scores.", "NAME|N", typed_as=str
    )
    stage: Literal["original", "resized"] | None = _of_model(
        _RUNNING,
        "Transform the original (default), or the resized image: faster, and another claim.",
        "original|resized",
    )
    precision: Literal["tf32", "bfloat16", "float16"] | None = _of_model(
        _RUNNING,
        "Run in tf32, bfloat16 or float16, which is faster and makes it another model.",
        "TYPE",
    )
    task: object = _of_model(
        _RUNNING + "export",
        "What counts as the same answer: classify, multi-label, regression, embedding, detection, "
        "segmentation or FILE.py:NAME. In Python also a function of two outputs. By default it is "
        "the model's own, or else classify.",
        "NAME",
        typed_as=str,
        other_help={"export": "The task to store in the file. By default it is the model's own."},
    )
    iou: float | None = _row(
        _AS_IT_IS,
        "The least overlap of a box (0.5), or of each class of a mask (0.9).",
        panel="Model",
    )
    score: float | None = _row(
        _AS_IT_IS, "For detection: a box above this score must hold (0.5).", panel="Model"
    )
    leeway: float | None = _row(
        _AS_IT_IS,
        "For detection: how far below `--score` a box may fall and still count as there (0).",
        panel="Model",
    )
    least_pixels: int | None = _row(
        _AS_IT_IS,
        "For segmentation: leave out a class with fewer pixels than this in both masks (10).",
        panel="Model",
        least=1,
    )
    cosine: float | None = _row(
        _AS_IT_IS, "For embedding: the least cosine with the original's.", panel="Model"
    )
    within: float | None = _row(
        _AS_IT_IS, "For regression: how far an output may move.", panel="Model"
    )

    # The data.
    labels: object = _row(_READING, "A label for each input in memory.", only="api", typed_as=str)
    limit: int | None = _row(_READING, "Take only the first N inputs.", "N", panel="Data")
    sample: int | None = _row(_READING, "Take N inputs at random.", "N", panel="Data")
    input_column: str | None = _row(
        _READING, "The column or array of the inputs.", "NAME", panel="Data"
    )
    label_column: str | None = _row(
        _READING, "The column or array of the labels, or none.", "NAME", panel="Data"
    )
    uncertain: Literal["absent", "present"] | None = _row(
        _VERBS,
        "What -1 means in a finding's column, as in CheXpert's tables.",
        "absent|present",
        panel="Data",
    )
    group: object = _row(
        _BOUNDED,
        "The column that names each input's patient or other group, which becomes the unit of "
        "the bound and of a sample, or none. In Python also a value for each input in memory.",
        "COLUMN",
        panel="Data",
        typed_as=list[str],
    )
    by: object = _row(
        _BOUNDED,
        "Also give the figures for each value of this column, such as the scanner's vendor. "
        "Repeat it for more. In Python a list of columns, or a dict with a value for each input "
        "in memory.",
        "COLUMN",
        panel="Data",
        typed_as=list[str],
    )
    bits: int | None = _row(
        _READING + "Smoothed",
        "How many bits of 16-bit data are in use (16).",
        panel="Data",
        served=True,
    )
    window: tuple[float, float] | None = _row(
        _READING + "Smoothed",
        "For DICOM and NIfTI: the window. Gain acts before it, and other changes after.",
        "CENTRE WIDTH",
        panel="Data",
        served=True,
    )

    # How the work is carried out.
    config: Path | None = _row(
        _VERBS,
        "Read options from this file, by their names in Python. Those given directly win.",
        "FILE.toml",
        panel="Run",
        typed_as=str,
    )
    out: Path | None = _row(
        _READING + "export",
        "Store the records and the report here. Repeating the run resumes it.",
        "PATH",
        panel="Run",
        typed_as=str,
        other_help={
            "train": "The checkpoint, a .safetensors file. Repeating the training resumes it.",
            "export": "The .onnx file to write.",
            "conversion-error": "Save the plot and the figures in this folder.",
        },
    )
    seed: int | None = _row(
        _READING + "Smoothed",
        "Repeat these random draws. By default they are fresh.",
        panel="Run",
        other_help={"train": "Fixes the random draws (0)."},
    )
    device: str | None = _row(
        _RUNNING + "train",
        "cpu, cuda or cuda:N. By default a GPU if there is one, unless the module is your own.",
        panel="Run",
    )
    batch_size: int | None = _row(
        _RUNNING + "train",
        "The inputs in a batch, in place of the tuned number. With 1, the model runs exactly as "
        "given.",
        "N",
        panel="Run",
        least=1,
        other_help={"train": "The inputs in a step (128; 64 when mending)."},
    )
    workers: int | None = _row(
        _VERBS, "Share the inputs among N processes, on Ray.", "N", panel="Run", least=1
    )
    ray: str | None = _row(_VERBS, "Join this Ray cluster.", "ADDRESS", panel="Run")
    progress: bool = _row(
        _VERBS + "train", "Show a progress bar on standard error.", default=False, only="api"
    )

    more: Mapping[str, object] = dataclasses.field(default_factory=dict)
    """The values of options that a criterion from outside the package has declared."""

    def given(self) -> dict[str, object]:
        """Return the options that were given, by name."""
        values = {name: vars(self).get(name, self.more.get(name)) for name in OPTIONS}
        return {name: one for name, one in values.items() if one is not None and one is not False}

    def with_(self, **changes: Any) -> "Request":
        return dataclasses.replace(self, **changes)


OPTIONS = {
    one.name: Option(one.name, one.type, **one.metadata)
    for one in dataclasses.fields(Request)
    if one.metadata
}


def options_of(command: str) -> dict[str, Option]:
    """Return the options that a command takes, with those that it needs first."""
    names = [name for name, option in OPTIONS.items() if command in option.commands.split()]
    return {name: OPTIONS[name] for name in (*ARGUMENTS[command], *names)}
