"""A model that has been tried on an input and is ready to answer searches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from gammacert.data.inputs import Image, Input
from gammacert.engine.driver import Driver, Job
from gammacert.engine.network import Network
from gammacert.engine.trial import try_model
from gammacert.engine.variants import Variants
from gammacert.methods.search import Method
from gammacert.models.model import Model
from gammacert.models.preprocessing import read_settings
from gammacert.runs.identity import behaviour
from gammacert.runs.options import Options
from gammacert.transforms.smoothing import Transform


@dataclass(frozen=True)
class Bench:
    """Use it inside `engine.devices.evaluating`."""

    model: Model
    transform: Transform
    options: Options
    network: Network
    shape: tuple[int, ...] | None = None
    """Of the input on which the model was tried; None if no input could be read."""
    repeats: bool = True

    @classmethod
    def set_up(
        cls,
        model: Model,
        transform: Transform,
        options: Options,
        device: torch.device,
        image: Image | None,
    ) -> "Bench":
        if image is None:
            return cls(model, transform, options, Network(model, device))
        network, repeats = try_model(model, image, device)
        return cls(model, transform, options, network, image.pixels.shape, repeats)

    def variants(self, image: Image) -> Variants:
        resize_first = self.options.stage == "resized"
        model, device = self.network.model, self.network.device
        return Variants(image, model, self.transform, device, resize_first=resize_first)

    def drive(
        self,
        method: Method,
        inputs: Iterable[Input],
        seed: int,
        on_passes: Callable[[int], None] = lambda passes: None,
    ) -> Iterator[Job]:
        def open_input(one: Input) -> Variants:
            return self.variants(one.load())

        size = self.options.batch_size
        return Driver(method, self.network, open_input, seed, size, on_passes).run(inputs)

    @cached_property
    def _fingerprint(self) -> str:
        return self.model.fingerprint()

    def describe_model(self, shape: tuple[int, ...] | None) -> dict[str, Any]:
        """The model's entry in run.json, with its behaviour on a pattern of this shape."""
        given = self.options.preprocess
        return {
            "name": self.model.name,
            "preprocessing": str(self.network.model.preprocess),
            "fingerprint": self._fingerprint,
            "behaviour": behaviour(self.network, shape) if shape and self.repeats else None,
            "preprocess": None if given is None else read_settings(given),
            "threshold": self.model.threshold,
            "outputs": self.network.classes,
            "classes": None if self.model.classes is None else list(self.model.classes),
        }
