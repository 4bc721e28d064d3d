"""Whether two runs are the same run, and two models the same model."""

from typing import Any

import numpy as np

from gammacert.data.inputs import Image
from gammacert.engine.network import Network
from gammacert.engine.variants import Variants
from gammacert.methods.search import Query
from gammacert.runs.store import Manifest
from gammacert.transforms.gamma import Gamma


def behaviour(network: Network, shape: tuple[int, ...]) -> dict[str, Any] | None:
    """Some logits for a fixed pattern. They show a change that no file or tensor reveals."""
    shape = shape if network.model.preprocess.resize is None else (96, 128, shape[2])
    rows, columns, _ = np.ogrid[: shape[0], : shape[1], :1]
    pattern = np.broadcast_to((rows * 5 + columns * columns // 7).astype(np.uint8), shape)
    try:
        variants = Variants(Image(pattern, 255), network.model, Gamma(), network.device)
        logits = network.logits(variants.prepared(Query(np.ones(1)), 0, 1))
    except Exception:  # A model need not accept a pattern that is unlike its data.
        return None
    return {"shape": list(shape), "logits": logits.nan_to_num(0, 0, 0)[0, :16].tolist()}


def same_model(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if old["fingerprint"] != new["fingerprint"]:
        return False
    if old["behaviour"] is None or new["behaviour"] is None:
        return old["behaviour"] == new["behaviour"]
    before, now = old["behaviour"]["logits"], new["behaviour"]["logits"]
    tolerance = 1e-3 * np.abs(before).max() + 1e-6
    return len(before) == len(now) and np.allclose(before, now, rtol=0, atol=tolerance)


def differences(old: Manifest, new: Manifest) -> list[str]:
    """Why `new` may not continue `old`."""
    before, now = ({"command": run["command"], **run["settings"]} for run in (old, new))
    found = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    if (
        not same_model(old["model"], new["model"])
        or old["model"]["classes"] != new["model"]["classes"]
    ):
        found.append("the model or its preprocessing has changed")
    if new["data"]["fingerprint"] is None:
        found.append("data that can be read only once cannot be recognised")
    elif old["data"]["fingerprint"] != new["data"]["fingerprint"]:
        found.append("the data or its limit has changed")
    return found
