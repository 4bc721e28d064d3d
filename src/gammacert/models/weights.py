"""Weights from a file, without running any code that the file may hold."""

import argparse
import re
from pathlib import Path
from typing import Any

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


def read_weights(path: Path) -> Tensors:
    """A state dict from safetensors or torch.save, also from inside a training checkpoint."""
    if path.suffix.lower() == ".safetensors":
        found: Any = read_safetensors(path)[0]
    else:
        try:
            # timm's training script stores its arguments too, which are plain data.
            with torch.serialization.safe_globals([argparse.Namespace]):
                found = torch.load(path, map_location="cpu", weights_only=True)
        except OSError as error:
            raise UsageError(f"{path} cannot be read ({describe(error)}).") from error
        except Exception as error:  # A damaged pickle can raise anything.
            raise UsageError(
                f"{path} is damaged, or holds more than tensors, and loading that could run code. "
                "Save model.state_dict() on its own, or as safetensors."
            ) from error
    # In timm's order of preference.
    for key in ("state_dict_ema", "model_ema", "state_dict", "model", "model_state_dict"):
        if isinstance(found, dict) and isinstance(found.get(key), dict):
            found = found[key]
    if not isinstance(found, dict) or not all(isinstance(v, torch.Tensor) for v in found.values()):
        raise UsageError(f"{path} holds no state dict. Save model.state_dict() on its own.")
    # Parallel and compiled models put a prefix on every name.
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", name): value for name, value in found.items()}


def fill(network: torch.nn.Module, tensors: Tensors, path: Path) -> torch.nn.Module:
    """Load every tensor of `network`, or refuse."""
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise UsageError(
            f"The weights in {path} do not fit this architecture; check its name. {describe(error)}"
        ) from error
    return network
