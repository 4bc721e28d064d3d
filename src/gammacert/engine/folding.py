"""Fold batch normalisation into the convolutions before it, for networks that gammacert built."""

import torch
from torch.fx.experimental.optimization import fuse


def folded(network: torch.nn.Module, sample: torch.Tensor) -> torch.nn.Module:
    """A faster copy with the same answer for `sample`, or else the network itself."""
    if not any(type(module) is torch.nn.BatchNorm2d for module in network.modules()):
        return network
    try:
        faster = fuse(network).to(memory_format=torch.channels_last)
        with torch.inference_mode():
            agrees = torch.allclose(faster(sample), network(sample), rtol=1e-4, atol=1e-4)
    except Exception:  # Not every network can be traced.
        return network
    return faster if agrees else network
