"""Read weights from a file, without running any code that the file may hold."""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from gammacert.errors import UsageError, describe

Tensors = dict[str, torch.Tensor]
OPTIMISER = "optimiser."
"""Starts the names of the further tensors that an unfinished checkpoint holds."""
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")
_TRAINING_ONLY = re.compile("loss|criterion|metric")


def read_safetensors(path: Path, optimiser: bool = False) -> Tensors:
    """Read the network's tensors or, with `optimiser`, the optimiser's."""
    with _opened(path) as file:
        names = [name for name in file.keys() if name.startswith(OPTIMISER) == optimiser]  # noqa: SIM118
        return {name.removeprefix(OPTIMISER): file.get_tensor(name) for name in names}


def read_metadata(path: Path) -> dict[str, str]:
    """Read a safetensors file's metadata. A file of any other format has none."""
    if path.suffix.lower() != ".safetensors":
        return {}
    with _opened(path) as file:
        return file.metadata() or {}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise UsageError(f"{path} cannot be read ({describe(error)}). Copy it again.") from error


def read_weights(path: Path, network: torch.nn.Module) -> tuple[Tensors, dict[str, Any]]:
    """Read a state dict from safetensors or torch.save, also from inside a training checkpoint.

    Its names are made those of `network`. With it come any arguments of timm's training script.
    """
    if path.suffix.lower() == ".safetensors":
        found: Any = read_safetensors(path)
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
    stored = found.get("args") if isinstance(found, dict) else None
    arguments = vars(stored) if isinstance(stored, argparse.Namespace) else {}
    if side := re.fullmatch(r"(\d+) x (\d+) x (\d+)", read_metadata(path).get("input_size", "")):
        arguments["input_size"] = tuple(map(int, side.groups()))
    # In timm's order of preference.
    for key in ("state_dict_ema", "model_ema", "state_dict", "model", "model_state_dict"):
        if isinstance(found, dict) and isinstance(found.get(key), dict):
            found = found[key]
    if not isinstance(found, dict) or not all(isinstance(v, torch.Tensor) for v in found.values()):
        raise UsageError(f"{path} holds no state dict. Save model.state_dict() on its own.")
    return _renamed(found, list(network.state_dict()), path), arguments


def _renamed(tensors: Tensors, wanted: list[str], path: Path) -> Tensors:
    """Drop the prefix that a wrapper, such as Lightning's or DataParallel, puts on each name."""
    names = {_WRAPPERS.sub("", name): name for name in wanted}
    tensors = {_WRAPPERS.sub("", name): value for name, value in tensors.items()}
    matches = Counter(
        name[: start.end()]
        for name in tensors
        for start in re.finditer(r"^|\.", name)
        if name[start.end() :] in names
    )
    most = max(matches.values(), default=0)
    prefixes = sorted(prefix for prefix, count in matches.items() if count == most) or [""]
    if len(prefixes) > 1 and prefixes[0]:
        raise UsageError(
            f"{path} holds such weights under each of the prefixes {', '.join(prefixes[:5])} "
            "Save the state_dict() of the network that you serve on its own."
        )
    prefix = prefixes[0]
    # Any other tensor could be a further layer, without which this would be another model.
    outside = [name for name in tensors if not name.startswith(prefix)]
    if layers := [name for name in outside if not _TRAINING_ONLY.search(name.split(".")[0])]:
        raise UsageError(
            f"{path} has {layers[0]} besides the network under the prefix {prefix!r}. Build the "
            "whole model in FILE.py:NAME, and give that with `--weights`."
        )
    inside = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
    return {names.get(name, name): value for name, value in inside.items()}


def replace_head(network: torch.nn.Module, classes: int) -> None:
    """Replace the network's head, which it must have, with a random one for so many classes."""
    name = head_of(network) or ""
    inputs = network.get_parameter(f"{name}.weight").shape[1]
    network.set_submodule(name, torch.nn.Linear(inputs, classes))


def head_of(network: torch.nn.Module) -> str | None:
    """Return the name of the network's last layer with parameters, if that layer is linear."""
    layers = [pair for pair in network.named_modules() if list(pair[1].parameters(recurse=False))]
    return layers[-1][0] if layers and isinstance(layers[-1][1], torch.nn.Linear) else None


def fill(network: torch.nn.Module, tensors: Tensors, path: Path) -> torch.nn.Module:
    """Load every tensor of `network`, or refuse."""
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise UsageError(
            f"The weights in {path} do not fit this architecture; check its name. If it was built "
            "with other arguments, build it so in FILE.py:NAME, and give that with `--weights`. "
            f"{describe(error)}"
        ) from error
    return network
