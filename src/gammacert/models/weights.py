"""Weights from a file, without running any code that the file may hold."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from gammacert.errors import UsageError, describe

Tensors = dict[str, torch.Tensor]


def read_safetensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise UsageError(f"{path} cannot be read ({describe(error)}). Copy it again.") from error


def fill(network: torch.nn.Module, tensors: Tensors, path: Path) -> torch.nn.Module:
    """Load every tensor of `network`, or refuse."""
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise UsageError(
            f"The weights in {path} do not fit this architecture; check its name. {describe(error)}"
        ) from error
    return network
