import math
import os

import hypothesis
import pytest

# Tests import ONNX Runtime themselves, as the reference.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Importing albumentations would ask PyPI for its latest version, and Keras needs a back end.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["KERAS_BACKEND"] = "torch"

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _one_back_end(monkeypatch):
    """A switch of back end depends on timings, so only the tests that ask for one get it."""
    monkeypatch.setattr("gammacert.engine.tuning._LEAST_SECONDS", math.inf)
