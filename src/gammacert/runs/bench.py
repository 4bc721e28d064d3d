"""A model that has been tried on an input and is ready to answer searches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gammacert.data.inputs import Image, Input
from gammacert.engine.driver import Driver, Job
from gammacert.engine.network import Network
from gammacert.engine.rescaled import RescaledVariants
from gammacert.engine.trial import try_model
from gammacert.engine.variants import Variants, resized
from gammacert.methods.search import Method, Query
from gammacert.models.model import Model
from gammacert.models.preprocessing import read_settings
from gammacert.runs.identity import behaviour
from gammacert.runs.options import Options
from gammacert.transforms.gamma import Gamma
from gammacert.transforms.rescale import Rescale
from gammacert.transforms.smoothing import Transform


@dataclass(frozen=True)
class Bench:
    """Use it inside `engine.devices.evaluating`."""

    model: Model
    transform: Transform
    options: Options
    network: Network
    tried: Input | None = None
    """The input on which the model was tried, decoded; None if no input could be read."""
    repeats: bool = True

    @classmethod
    def set_up(
        cls,
        model: Model,
        transform: Transform,
        options: Options,
        device: torch.device,
        first: Input | None,
    ) -> "Bench":
        if first is None:
            return cls(model, transform, options, Network(model, device))
        network, repeats = try_model(model, first.load(), device)
        return cls(model, transform, options, network, first, repeats)

    def variants(self, image: Image) -> Variants | RescaledVariants:
        if self.options.stage == "resized":
            image = resized(image, self.model.preprocess)
        if isinstance(self.transform, Rescale):
            return RescaledVariants(image, self.transform, self._staged)
        return self._staged(image, self.transform)

    def _staged(self, image: Image, transform: Gamma | None = None) -> Variants:
        """For an image that is already at the stage where the transformation acts."""
        model = self.network.model
        model = model.with_steps(resize=None) if self.options.stage == "resized" else model
        return Variants(image, model, transform or Gamma(), self.network.device)

    def classify_alone(self, staged: Image) -> int:
        batch = self._staged(staged).prepared(Query(np.ones(1)), 0, 1)
        return int(self.network.untuned.decide(batch).classes[0])

    def drive(
        self,
        method: Method,
        inputs: Iterable[Input],
        seed: int,
        on_passes: Callable[[int], None] = lambda passes: None,
        *,
        staged: bool = False,
    ) -> Iterator[Job]:
        """With `staged`, the inputs are already at the stage where the transformation acts."""

        def open_input(one: Input) -> Variants | RescaledVariants:
            return self._staged(one.load()) if staged else self.variants(one.load())

        size = self.options.batch_size
        return Driver(method, self.network, open_input, seed, size, on_passes).run(inputs)

    @cached_property
    def _fingerprint(self) -> str | None:
        return self.model.fingerprint()

    def describe_model(self, shape: tuple[int, ...] | None) -> dict[str, Any]:
        """The model's entry in run.json, with its behaviour on a pattern of this shape."""
        given = self.options.preprocess
        return {
            "name": self.model.name,
            "preprocessing": str(self.network.model.preprocess),
            "steps": str(self.model.preprocess),
            "fingerprint": self._fingerprint,
            "behaviour": behaviour(self.network, shape) if shape and self.repeats else None,
            "preprocess": None if given is None else read_settings(given),
            "threshold": self.model.threshold,
            "outputs": self.network.classes,
            "classes": None if self.model.classes is None else list(self.model.classes),
        }
