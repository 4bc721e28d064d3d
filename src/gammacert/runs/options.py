"""Every option, declared once. The commands, the API's keywords and run.json all come from here.

This module imports no library, so that the command's help is quick.
"""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Path = str | os.PathLike[str]
Range = tuple[float | str, float | str]
Rounding = Literal["nearest", "floor", "torchvision"]


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None = None
    flag: str | None = None
    """Where it is not the keyword's own name."""
    typed_as: Any = None
    """Its type on the command line, for one that also takes objects and is checked where used."""
    panel: str | None = None
    only: Literal["command", "api"] | None = None
    stored: Literal["settings", "arguments"] | None = None
    """Its section of run.json. A run resumes only under equal settings."""
    served: bool = False
    """Whether `predict --from` takes it from the certified run."""
    for_method: bool = False
    """Whether it is a keyword of the method's builder."""
    least: float | None = None


def option(help: str, metavar: str | None = None, default: Any = None, **more: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(help, metavar, **more)})


def argument(help: str, metavar: str, flag: str | None = None) -> dict[str, Option]:
    return {"option": Option(help, metavar, flag, typed_as=str)}


def of_method(help: str, metavar: str | None = None, **more: Any) -> Any:
    return option(help, metavar, stored="settings", for_method=True, **more)


def of_model(help: str, metavar: str | None = None, stored: str = "arguments", **more: Any) -> Any:
    return option(help, metavar, panel="Model", stored=stored, served=True, **more)


def of_task(help: str) -> Any:
    return option(help, panel="Model", stored="settings")


def of_data(help: str, metavar: str | None = None, stored: str = "arguments", **more: Any) -> Any:
    return option(help, metavar, panel="Data", stored=stored, **more)


def described(options: Any) -> dict[str, Option]:
    """The options of one of these classes, by keyword."""
    fields = dataclasses.fields(options)
    return {one.name: one.metadata["option"] for one in fields if "option" in one.metadata}


@dataclass(frozen=True, kw_only=True)
class DecodeOptions:
    bits: int | None = of_data(
        "How many bits of 16-bit data are in use (16).", stored="settings", served=True
    )
    window: tuple[float, float] | None = of_data(
        "For DICOM and NIfTI: the window. Gain acts before it, and other changes after.",
        "CENTRE WIDTH",
        "settings",
        served=True,
    )


@dataclass(frozen=True, kw_only=True)
class DataOptions(DecodeOptions):
    data: Any = dataclasses.field(
        kw_only=False,
        metadata=argument(
            "An image, sound or video, a folder, a CSV of paths and labels, an .npz or Parquet. In "
            "Python also an array, a tensor, a PIL image, a Sound, a Video, or several of these.",
            "DATA",
        ),
    )
    labels: Any = option("A class index or name for each input in memory.", only="api")
    limit: int | None = of_data("Take only the first N inputs.", "N")
    sample: int | None = of_data("Take N inputs at random.", "N")
    input_column: str | None = of_data("The column or array of the inputs.", "NAME")
    label_column: str | None = of_data("The column or array of the labels, or none.", "NAME")
    uncertain: Literal["absent", "present"] | None = of_data(
        "What -1 means in a finding's column, as in CheXpert's tables.", "absent|present"
    )


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    weights: Path | None = of_model(
        "Your own weights, or a checkpoint of train, for a torch model.", "FILE", typed_as=str
    )
    preprocess: Path | dict[str, Any] | None = of_model(
        "Resizing and normalisation, in place of the model's own.", "FILE.toml", typed_as=str
    )
    classes: Sequence[str] | None = of_model(
        "Class names, in the order of the outputs.", "A,B,...", typed_as=str
    )
    threshold: float | Sequence[float] | None = of_model(
        "Above this, a single output is class 1, a finding is present or a pixel is marked. "
        "For findings or masks, one for all outputs or one for each.",
        "T[,T...]",
        typed_as=str,
    )
    output: str | int | None = of_model(
        "Which of several outputs holds the class scores.", "NAME|N", typed_as=str
    )


@dataclass(frozen=True, kw_only=True)
class DeviceOption:
    device: str | None = option(
        "cpu, cuda or cuda:N. By default a GPU if there is one, unless the module is your own.",
        panel="Run",
    )


@dataclass(frozen=True, kw_only=True)
class ModelArgument(NetworkOptions):
    model: Any = dataclasses.field(
        kw_only=False,
        metadata=argument(
            "timm:NAME, torchvision:NAME, hf:NAME, an .onnx or .safetensors file, FILE.py:NAME or "
            "MODULE:NAME. In Python also a torch module, a function or a Model.",
            "MODEL",
        ),
    )


@dataclass(frozen=True, kw_only=True)
class ModelOptions(DeviceOption, ModelArgument):
    task: Any = of_model(
        "What counts as the same answer: classify, multi-label, regression, embedding, detection, "
        "segmentation or FILE.py:NAME. In Python also a function of two outputs. By default the "
        "model's own, or else classify.",
        "NAME",
        "settings",
        typed_as=str,
    )
    stage: Literal["original", "resized"] | None = of_model(
        "Transform the original (default), or the resized image: faster, and another claim.",
        "original|resized",
        "settings",
    )
    precision: Literal["tf32", "bfloat16", "float16"] | None = of_model(
        "Run in tf32, bfloat16 or float16, which is faster and makes it another model.",
        "TYPE",
        "settings",
    )
    batch_size: int | None = option(
        "In place of the tuned one. With 1, the model runs exactly as given.",
        "N",
        panel="Run",
        stored="settings",
        least=1,
    )


@dataclass(frozen=True, kw_only=True)
class SeedOption:
    seed: int | None = option(
        "Repeat these random draws. By default they are fresh.", panel="Run", stored="settings"
    )


@dataclass(frozen=True, kw_only=True)
class ProgressOption:
    progress: bool = option("Show a progress bar on standard error.", default=False, only="api")


@dataclass(frozen=True, kw_only=True)
class TransformOptions:
    transform: Any = option(
        "gamma (default), exposure (of the light, for sRGB), gain (of the encoded values; default "
        "for sound), contrast[:PIVOT], rescale[:RESAMPLER], or "
        "FILE.py:NAME. In Python also a function of an input and a factor.",
        "NAME",
        # A list, because the parser would silently keep only the last of several.
        typed_as=list[str],
        stored="settings",
        served=True,
    )
    per_channel: bool | None = option(
        "A factor for each of red, green and blue.",
        flag="--per-channel/--one-factor",
        stored="settings",
        served=True,
    )


@dataclass(frozen=True, kw_only=True)
class RangeOption:
    range: Range | None = of_method(
        "The factors to cover, which must include 1, such as 0.5 2, -1EV 1EV or -10dB 10dB. "
        "A gamma of 2 darkens.",
        "LO HI",
        typed_as=tuple[str, str],
    )


@dataclass(frozen=True, kw_only=True)
class DistributionOption:
    distribution: Any = of_method(
        "Of the smoothing factor: rayleigh (default for gamma), inverse-rayleigh, weibull, "
        "frechet, log-normal, log-laplace, log-uniform or FILE.py:NAME. Settings follow a colon. "
        "Exposure, gain and contrast default to a log-uniform:upper=B, which covers clipping. "
        "In Python also a frozen SciPy distribution.",
        "NAME",
        typed_as=str,
        served=True,
    )


@dataclass(frozen=True, kw_only=True)
class SmoothingOptions(DistributionOption):
    noise: float | None = of_method(
        "Gaussian noise on [0, 1], for double smoothing.", "STD", served=True
    )


@dataclass(frozen=True, kw_only=True)
class AlphaOption:
    alpha: float | None = of_method(
        "The chance of a wrong answer, for each input (0.001).", served=True
    )


@dataclass(frozen=True, kw_only=True)
class RoundingOption:
    rounding: Rounding | None = of_method(
        "How a changed input is rounded to integers: nearest, floor or torchvision.", "RULE"
    )


@dataclass(frozen=True, kw_only=True)
class StorageOptions(RoundingOption):
    store: Any = of_method(
        "How a changed input is saved before the model reads it: lossless, jpeg:QUALITY, "
        "webp:QUALITY, h264:CRF, mp3, ogg or FILE.py:NAME.",
        "FORMAT",
        typed_as=str,
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions(SeedOption, ProgressOption, DataOptions, ModelOptions, TransformOptions):
    out: Path | None = option(
        "Store the records and the report here. Repeating the run resumes it.",
        "DIR",
        typed_as=str,
        panel="Run",
    )
    workers: int | None = option(
        "Share the inputs among N processes, on Ray.", "N", panel="Run", least=1
    )
    ray: str | None = option("Join this Ray cluster.", "ADDRESS", panel="Run")


@dataclass(frozen=True, kw_only=True)
class ComparisonOptions:
    iou: float | None = of_task(
        "The least overlap of a box (0.5), or of each class of a mask (0.9)."
    )
    score: float | None = of_task("For detection: a box above this score must hold (0.5).")
    leeway: float | None = of_task(
        "For detection: how far below --score a box may fall and still count as there (0)."
    )
    least_pixels: int | None = of_task(
        "For segmentation: leave out a class with fewer pixels than this in both masks (10)."
    )
    cosine: float | None = of_task("For embedding: the least cosine with the original's.")
    within: float | None = of_task("For regression: how far an output may move.")


@dataclass(frozen=True, kw_only=True)
class VaryOption:
    vary: Any = of_method(
        "For audit, scan and train, in place of --transform and --range: a change and its range, "
        "such as gamma=0.8:1.25. Repeat it for several at once, in that order. In Python a dict "
        "from each name or function to its range.",
        "NAME=LO:HI",
        typed_as=list[str],
    )


@dataclass(frozen=True, kw_only=True)
class GatedOptions(VaryOption, RunOptions, RangeOption):
    require: float | None = option(
        "Exit with 1 unless this share of inputs holds on --range or --vary.",
        "FRACTION",
        only="command",
        stored="arguments",
    )


@dataclass(frozen=True, kw_only=True)
class GuaranteeOptions(GatedOptions):
    confidence: float | None = option(
        "Of the bound for the population (0.95). If it is given, a gate judges that bound.",
        "C",
        stored="arguments",
    )
    group: Any = of_data(
        "The column that names each input's patient or other group, which becomes the unit of "
        "the bound and of a sample, or none. In Python also a value for each input in memory.",
        "COLUMN",
        typed_as=list[str],
    )


@dataclass(frozen=True, kw_only=True)
class ScanOptions(ComparisonOptions, StorageOptions, GatedOptions, DistributionOption):
    step: float | str | None = of_method(
        "Between the factors tried (0.01), or in stops or decibels: 0.1EV, 1dB.", typed_as=str
    )
    smoothed: bool = option("Scan the smoothed model.", default=False, stored="settings")
    passes: int | None = of_method("With --smoothed: the factors to integrate (600).", least=1)


@dataclass(frozen=True, kw_only=True)
class AuditOptions(ComparisonOptions, AlphaOption, StorageOptions, GuaranteeOptions):
    tolerance: float | None = of_method(
        "An input passes if its answer changes at under this share of the settings (0.05).",
        "SHARE",
    )


@dataclass(frozen=True, kw_only=True)
class ProveOptions(ComparisonOptions, StorageOptions, GuaranteeOptions):
    passes: int | None = of_method("The most for an input (no cap).", least=1)


@dataclass(frozen=True, kw_only=True)
class CertifyOptions(AlphaOption, StorageOptions, GuaranteeOptions, SmoothingOptions):
    method: str | None = option(
        "map (default), count, or double-smoothing for inputs stored as integers.",
        "NAME",
        stored="settings",
    )
    passes: int | None = of_method(
        "The most for an input: 800 with --range, else 256. For count, n (1000). "
        "Per channel, 1000. For double smoothing, 2000.",
        least=1,
    )
    runner_up: bool = of_method("With count: bound the runner-up separately.", default=False)
    accounting: Literal["per-image", "data-set", "paper"] | None = of_method(
        "For double smoothing: per-image (default), data-set or paper.", "NAME"
    )
    coverage: float | None = of_method(
        "The share that the error bound covers (data-set 0.99, paper 0.9)."
    )
    tau: float | None = of_method(
        "For data-set: the share of factors that it may miss for one image (0.1)."
    )


@dataclass(frozen=True, kw_only=True)
class ServingOptions(
    AlphaOption, SeedOption, DecodeOptions, ModelOptions, TransformOptions, SmoothingOptions
):
    from_run: Path | None = option(
        "Serve exactly the smoothed model that this run certified.",
        "RUN",
        flag="--from",
        typed_as=str,
    )
    passes: int | None = of_method(
        "Abstain after this many (120; per channel 1000; with noise 4000).", least=1
    )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ServingOptions, RunOptions):
    resized: bool = option(
        "At the stage resized: the inputs are already resized, so do not resize them again.",
        default=False,
        stored="settings",
    )


@dataclass(frozen=True, kw_only=True)
class TrainOptions(
    ProgressOption,
    StorageOptions,
    VaryOption,
    DataOptions,
    DeviceOption,
    NetworkOptions,
    TransformOptions,
    SmoothingOptions,
):
    out: Path = dataclasses.field(
        kw_only=False,
        metadata=argument(
            "The checkpoint. Repeating the training resumes it.", "FILE.safetensors", "--out"
        ),
    )
    start: Any = option(
        "Fine-tune a copy of this torch model, given as for the verbs.",
        "MODEL",
        flag="--from",
        typed_as=str,
    )
    architecture: str | None = option(
        "From scratch: cifar-resnet20 (default), 56 or 110, audio-logmel or timm:NAME.", "NAME"
    )
    range: Range | None = option("The attacks to train for.", "LO HI", typed_as=tuple[str, str])
    consistency: float | None = option(
        "The weight of consistency regularisation, such as 10 (0).", least=0
    )
    epochs: int | None = option(
        "60 from scratch, and 10 when fine-tuning. Mending stops after about 150,000 inputs.",
        least=1,
    )
    learning_rate: float | None = option("The peak, in place of the usual one.", least=1e-12)
    batch_size: int | None = option("Inputs in a step (128; 64 when mending).", least=2)
    validation: float = option(
        "The share of the data to hold out, up to 0.5 (0.02).", default=0.02, least=0
    )
    flip: bool = option("Mirror half of the images (on).", default=True, flag="--flip/--no-flip")
    bfloat16: bool = option("Train in mixed precision.", default=False)
    seed: int = option("Fixes the random draws (0).", default=0, panel="Run")


@dataclass(frozen=True, kw_only=True)
class ExportOptions(ModelArgument):
    out: Path = dataclasses.field(
        kw_only=False, metadata=argument("The file to write.", "FILE.onnx", "--out")
    )
    task: str | None = option(
        "The task to store in the file, such as multi-label or segmentation. By default the "
        "model's own.",
        "NAME",
        panel="Model",
    )


@dataclass(frozen=True, kw_only=True)
class ConversionOptions(SeedOption, DataOptions, RoundingOption, DistributionOption, RangeOption):
    transform: Any = option("gamma (default) or rescale[:RESAMPLER].", "NAME", typed_as=list[str])
    coverage: float = option("The share of images and factors to cover (0.9).", default=0.9)
    alpha: float = option("The chance that the estimate is too small (0.01).", default=0.01)
    samples: int | None = option("Pairs of an image and a factor to draw (2000).")
    out: Path | None = option("Save the plot and the figures here.", "DIR", typed_as=str)
