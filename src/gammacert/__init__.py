"""Does a classifier's answer survive a multiplicative change of its input, such as gamma?

Names are imported when first used, so that the command's help does not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gammacert.api.bounds import bounds as bounds
    from gammacert.api.bounds import margin as margin
    from gammacert.api.conversion import conversion_error as conversion_error
    from gammacert.api.demo import demo as demo
    from gammacert.api.export import export as export
    from gammacert.api.reporting import report as report
    from gammacert.api.results import Results as Results
    from gammacert.api.results import load_run as load_run
    from gammacert.api.smoothed import Smoothed as Smoothed
    from gammacert.api.training import train as train
    from gammacert.api.verbs import audit as audit
    from gammacert.api.verbs import certify as certify
    from gammacert.api.verbs import predict as predict
    from gammacert.api.verbs import prove as prove
    from gammacert.api.verbs import scan as scan
    from gammacert.api.verbs import sweep as sweep
    from gammacert.data.signals import Sound as Sound
    from gammacert.data.signals import Video as Video
    from gammacert.errors import DivergedError as DivergedError
    from gammacert.errors import InputError as InputError
    from gammacert.errors import StoppedError as StoppedError
    from gammacert.errors import UsageError as UsageError
    from gammacert.models.loading import load_model as load_model
    from gammacert.models.model import Model as Model
    from gammacert.runs.records import Record as Record
    from gammacert.training.augmentation import Augmentation as Augmentation
    from gammacert.training.consistency import consistency_loss as consistency_loss

_HOMES = {
    "Augmentation": "training.augmentation",
    "audit": "api.verbs",
    "bounds": "api.bounds",
    "certify": "api.verbs",
    "consistency_loss": "training.consistency",
    "conversion_error": "api.conversion",
    "demo": "api.demo",
    "DivergedError": "errors",
    "export": "api.export",
    "InputError": "errors",
    "load_model": "models.loading",
    "load_run": "api.results",
    "margin": "api.bounds",
    "Model": "models.model",
    "predict": "api.verbs",
    "prove": "api.verbs",
    "Record": "runs.records",
    "report": "api.reporting",
    "Results": "api.results",
    "scan": "api.verbs",
    "Smoothed": "api.smoothed",
    "Sound": "data.signals",
    "StoppedError": "errors",
    "sweep": "api.verbs",
    "train": "api.training",
    "UsageError": "errors",
    "Video": "data.signals",
}
__all__ = list(_HOMES)
__version__: str


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("gammacert")
    if name not in _HOMES:
        raise AttributeError(f"module 'gammacert' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gammacert.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
