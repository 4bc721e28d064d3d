"""The criteria, by the name that `--task` gives."""

from gammacert.criteria.classify import Classify
from gammacert.criteria.criterion import Criterion
from gammacert.criteria.detection import Detection
from gammacert.criteria.multi_label import MultiLabel
from gammacert.criteria.segmentation import Segmentation
from gammacert.criteria.vectors import Embedding, Regression
from gammacert.registry import Registry

CRITERIA: Registry[type[Criterion]] = Registry(
    "task",
    {
        "classify": Classify,
        "multi-label": MultiLabel,
        "regression": Regression,
        "embedding": Embedding,
        "detection": Detection,
        "segmentation": Segmentation,
    },
    "FILE.py:NAME",
)
