"""One input's rescaled copies."""

from collections.abc import Callable

import numpy as np
import torch

from gammacert.data.inputs import Image
from gammacert.engine.variants import Variants
from gammacert.methods.search import Facts, Query
from gammacert.transforms.rescale import Rescale


class RescaledVariants:
    """Each copy is an image of its own, which `as_it_is` takes through the model's pipeline."""

    def __init__(
        self, image: Image, transform: Rescale, as_it_is: Callable[[Image], Variants]
    ) -> None:
        self._image, self._transform, self._as_it_is = image, transform, as_it_is
        self.facts = Facts(size=image.pixels.shape[:2])
        self.nbytes, self.values_per_copy = image.pixels.nbytes, 1

    def prepared(self, query: Query, start: int, stop: int) -> torch.Tensor:
        copies = (self._as_it_is(self.as_image(query, row)) for row in range(start, stop))
        return torch.cat([copy.prepared(Query(np.ones(1)), 0, 1) for copy in copies])

    def as_image(self, query: Query, row: int = 0) -> Image:
        if query.stored is None:
            return self._image
        pixels, full_scale = self._image.pixels, self._image.full_scale
        return Image(self._transform.through(pixels, query.stored[row], full_scale), full_scale)
