"""Faster ways to run a model. A user's own code is never rewritten, nor called twice at once.

A trace can drop a step without a word, such as one that writes through a view, and no check on
samples would rule that out.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import torch

from gammacert.engine import devices
from gammacert.engine.folding import folded
from gammacert.engine.network import Network
from gammacert.engine.onnx_export import exported
from gammacert.models.onnx_network import OnnxNetwork

THREADS = 2
_MOST_PARAMETERS = 400_000_000
_CACHED_VALUES = 8 * 3 * 32 * 32


def in_layout(network: Network, layout: torch.memory_format) -> Iterator[Network]:
    """Yield the network with this memory layout, after a folded copy if one may be made."""
    module = devices.module_of(network.model)
    if module is None or not any(isinstance(part, torch.nn.Conv2d) for part in module.modules()):
        return
    if network.model.rewritable and any(type(p) is torch.nn.BatchNorm2d for p in module.modules()):
        copy = None
        with suppress(Exception):  # Not every network can be traced.
            copy = folded(module).to(memory_format=layout)
        if copy is not None:
            yield network.with_(memory_format=layout, rewritten=copy)
    yield network.with_(memory_format=layout, rewritten=None)


class Upgrade:
    timed: ClassVar[bool] = True
    """Whether it must beat the current network in a timing."""

    def __init__(self, plain: Network) -> None:
        self.plain, self.forward = plain, plain.model.forward
        tensors = self.forward.parameters() if isinstance(self.forward, torch.nn.Module) else ()
        self.parameters = sum(tensor.numel() for tensor in tensors)

    def is_due(self, current: Network, batch: torch.Tensor, seconds: float, waits: bool) -> bool:
        """Whether to try it, with `seconds` to spend. A model that `waits` computes little."""
        return seconds > 1 + self.parameters / 2e7

    def build(self, current: Network, batch: torch.Tensor) -> Iterator[Network]:
        raise NotImplementedError


def export_seconds(module: torch.nn.Module) -> float:
    """Estimate how long an export takes on one core. Importing the exporter is most of that."""
    return 3 + len(list(module.modules())) / 50


class OnnxRuntime(Upgrade):
    def is_due(self, current: Network, batch: torch.Tensor, seconds: float, waits: bool) -> bool:
        if isinstance(self.forward, torch.nn.Module) and seconds <= export_seconds(self.forward):
            return False
        return (
            super().is_due(current, batch, seconds, waits) and self.parameters <= _MOST_PARAMETERS
        )

    def build(self, current: Network, batch: torch.Tensor) -> Iterator[Network]:
        example = self.plain.reference.normalised(batch[[0, -1]])
        # Unlike torch, it is fastest on so few rows that they stay in a core's own cache.
        rows = max(_CACHED_VALUES // example[0].numel(), 2)
        rows *= max(torch.get_num_threads() // THREADS, 1)
        if isinstance(self.forward, OnnxNetwork):
            sessions = self.forward.in_threads(THREADS, rows)
        else:
            sessions = OnnxNetwork(exported(self.plain.model.module, example), THREADS, rows)
        # Fewer hand-overs leave the threads less idle.
        changes = {"rewritten": sessions, "threads": THREADS, "batches": 6}
        yield self.plain.as_given(rows=None).with_(name="ONNX Runtime", **changes)


class TorchInThreads(Upgrade):
    def build(self, current: Network, batch: torch.Tensor) -> Iterator[Network]:
        if isinstance(self.forward, torch.nn.Module):
            yield self.plain.with_(name="torch in two threads", threads=THREADS)


class OwnThread(Upgrade):
    """Gives a thread to a model that mostly waits, as on a server or a device unknown to torch."""

    timed = False

    def is_due(self, current: Network, batch: torch.Tensor, seconds: float, waits: bool) -> bool:
        return waits

    def build(self, current: Network, batch: torch.Tensor) -> Iterator[Network]:
        yield self.plain.with_(name="the model in a thread of its own", threads=1, batches=8)


class FixedShape(Upgrade):
    """Pads batches to one shape, so that a GPU keeps its kernels and memory between them."""

    def is_due(self, current: Network, batch: torch.Tensor, seconds: float, waits: bool) -> bool:
        return len(batch) >= self.plain.batch_rows(batch[0].numel()) / 2

    def build(self, current: Network, batch: torch.Tensor) -> Iterator[Network]:
        fixed = self.plain.with_(rows=self.plain.batch_rows(batch[0].numel()))
        name = f"batches of {fixed.rows:,}"
        yield fixed.with_(name=name)
        for network in in_layout(fixed, torch.channels_last):
            yield network.with_(name=f"{name}, channels last")


class Compiled(Upgrade):
    def is_due(self, current: Network, batch: torch.Tensor, seconds: float, waits: bool) -> bool:
        # Without a fixed shape, each new batch size would be compiled again.
        return current.rows is not None and seconds > 20 + self.parameters / 5e6

    def build(self, current: Network, batch: torch.Tensor) -> Iterator[Network]:
        from torch._inductor import config  # This import takes a second.

        compiled = torch.compile(current.rewritten or self.forward, dynamic=False)

        def forward(batch: torch.Tensor) -> Any:
            # Compiling happens in a call. Freezing must be on from the tracing, which ignores the
            # `options` of torch.compile, or else the weights do not become constants.
            with config.patch(freezing=True, layout_optimization=False):
                return compiled(batch)

        yield current.with_(name=f"{current.name}, compiled", rewritten=forward)


def upgrades(plain: Network) -> list[Upgrade]:
    """List the upgrades worth trying for this model, the usually faster one first."""
    kinds: list[type[Upgrade]]
    in_torch = devices.module_of(plain.model) is not None
    if plain.is_reference:
        kinds = []
    elif devices.is_accelerator(plain.device) and in_torch:
        kinds = [FixedShape, Compiled] if plain.model.rewritable else [FixedShape]
    elif plain.model.rewritable and not devices.is_accelerator(plain.device):
        kinds = [OnnxRuntime, TorchInThreads]
    else:
        kinds = [OwnThread]
    return [kind(plain) for kind in kinds]
