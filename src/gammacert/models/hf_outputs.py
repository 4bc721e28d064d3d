"""Call a transformers network, and read its outputs, as the pipeline for its task does."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from gammacert.errors import UsageError
from gammacert.models.outputs import BOX_PARTS, Wrapper

Inputs = Callable[[torch.Tensor], Any]
"""Turns one image or sound into the network's named inputs, each with a batch axis."""

_EMBEDDINGS = ("image_embeds", "embeddings", "pooler_output", "last_hidden_state")
_MOST_MASK_SCORES = 2**28
"""The processor enlarges the scores of every class to the mask's size. So many take 1 GiB."""


class AsInPipeline(Wrapper):
    """Runs a network in its own precision. Without `inputs`, the batch is its only input."""

    def __init__(self, network: Any, processor: Any, inputs: Inputs | None) -> None:
        super().__init__(network)
        self.processor, self.inputs = processor, inputs

    def forward(self, batch: torch.Tensor) -> Any:
        return self.outputs_of(self.network, batch)

    def outputs_of(self, function: Any, batch: torch.Tensor) -> Any:
        # Autocast would run some steps of a network that is already reduced in float32.
        reduced = self.network.dtype != torch.float32
        with torch.autocast(batch.device.type, enabled=False) if reduced else nullcontext():
            if self.inputs is None:
                return function(batch.to(self.network.dtype))
            rows = [self.inputs(one).to(self.network.dtype) for one in batch]
            return function(
                **{key: torch.cat([row[key] for row in rows]).to(batch.device) for key in rows[0]}
            )


class Sigmoids(AsInPipeline):
    def forward(self, batch: torch.Tensor) -> Any:
        return super().forward(batch).logits.float().sigmoid()


class DepthMap(AsInPipeline):
    def forward(self, batch: torch.Tensor) -> Any:
        return super().forward(batch).predicted_depth.flatten(1)


class Features(AsInPipeline):
    """Returns the pooled output, or where there is none, the whole of the last layer's."""

    def forward(self, batch: torch.Tensor) -> Any:
        # Of a model with a tower for text too, such as CLIP, only the other tower is run.
        found = self.outputs_of(getattr(self.network, "get_image_features", self.network), batch)
        if "feature_maps" in found:
            return found.feature_maps[-1].flatten(1)
        return found[next((name for name in _EMBEDDINGS if name in found), 0)].flatten(1)


class PostProcessed(AsInPipeline):
    """Has the processor read the outputs, for one image a call so that none is padded.

    The processor may enlarge an image many times over, so the size of the batch that arrives here
    says nothing about the memory that it would take at once.
    """

    step: str

    def __init__(self, network: Any, processor: Any, inputs: Inputs | None) -> None:
        if not hasattr(processor, self.step):
            raise UsageError(
                f"{type(processor).__name__} has no {self.step}, so the outputs of "
                f"{type(network).__name__} cannot be read. Wrap the model in a function that does."
            )
        super().__init__(network, processor, inputs)

    def each(self, batch: torch.Tensor, size: tuple[int, ...], **options: Any) -> list[Any]:
        finish = getattr(self.processor, self.step)
        outputs = (self.outputs_of(self.network, one) for one in batch.split(1))
        return [finish(found, target_sizes=[size], **options)[0] for found in outputs]


class Detector(PostProcessed):
    step = "post_process_object_detection"

    def forward(self, batch: torch.Tensor) -> list[dict[str, torch.Tensor]]:
        found = self.each(batch, tuple(batch.shape[-2:]), threshold=0.0)
        return [{part: one[part] for part in BOX_PARTS} for one in found]


class Segmenter(PostProcessed):
    step = "post_process_semantic_segmentation"

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        sides = batch.shape[-2:]
        scale = min(
            math.sqrt(_MOST_MASK_SCORES / self.network.config.num_labels / sides.numel()), 1
        )
        return torch.stack(self.each(batch, tuple(math.ceil(side * scale) for side in sides)))
