"""Bring a run.json of an earlier format to the current one. No other code knows a run's age."""

import json
import re
from dataclasses import asdict
from typing import Any

from gammacert.pipeline.transforms.light import stored_curve
from gammacert.runs.manifest import FORMAT, Arguments, Settings, Steps
from gammacert.theory.axes import FACTOR, Box
from gammacert.theory.intervals import in_unit

_IMAGE_STEPS = re.compile(
    r"(?:(?P<frames>\d+) evenly spaced frames[^,]*, )?(?P<volume>all slices[^,]*, )?"
    r"(?:(?P<channels>grey|RGB), )?(?P<eight_bit>rounded to 8 bits, )?"
    r"(?:(?P<height>\d+) x (?P<width>\d+) only, )?(?:(?P<resize>.*), )?"
    r"values in \[0, (?P<scale>[^\]]+)\], (?P<auto_gamma>automatic gamma, )?"
    r"(?P<standardise>each input standardised, )?(?:mean (?P<mean>\[.*?\]), )?"
    r"(?:std (?P<std>\[.*?\]), )?(?:(?P<order>BGR|kept as RGB), )?(?P<layout>\w+)"
)
_SOUND_STEPS = re.compile(
    r"sound (?:(?P<mono>mixed to mono)|[^,]*), (?:(?P<rate>\d+) Hz|[^,]*), "
    r"(?:cut or padded to (?P<length>\d+) samples|at full length)"
    r"(?P<standardise>, each input standardised)?, (?P<layout>\w+)"
)


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed run.json in the current format. Damage raises a built-in error."""
    if content["format"] == FORMAT:
        return content
    # Format 1 was written by version 0.1.0, and with more keys by 0.2.0.
    options = content["arguments"] | content["settings"]
    model, data, task = content["model"], content["data"], options.get("task") or "classify"
    settings = {key: options[key] for key in Settings.model_fields if options.get(key) is not None}
    limits = {
        key: options[key]
        for key in ("iou", "score", "cosine", "within")
        if options.get(key) is not None
    }
    if task == "detection":  # A partner needed only half of the score.
        limits["leeway"] = limits["score"] / 2
    if "precision" in settings:  # Version 0.1.0 ran such a model on one input a call.
        settings.setdefault("batch_size", 1)
    if data.get("selection") is None:
        data["selection"] = "all" if options.get("limit") is None else "first"
    data.pop("sorted_head", None)
    model |= {
        "steps": steps_in(model["steps"]),
        "pipeline": model.get("pipeline") or _settled_steps(model),
        "knows_imports": "imports" in model,
        "answers": {"classify": "class", "multi-label": "findings"}.get(task, "other"),
    }
    return {key: one for key, one in content.items() if key != "unit"} | {
        "format": FORMAT,
        "settings": settings | stored_curve(settings) | {"task": task} | limits,
        "arguments": {key: options.get(key) for key in Arguments.model_fields},
        "box": asdict(_box(settings, content.get("unit"))),
        # Version 0.1.0 drew from the seed that was given, or else from 0, which anyone knows.
        "seed_given": content.get("seed_given", True),
    }


def _box(settings: dict[str, Any], unit: str | None) -> Box:
    if "vary" in settings:
        pairs = (text.rpartition("=") for text in settings["vary"])
        return Box(tuple(FACTOR.span(name, ends.split(":")) for name, _, ends in pairs), named=True)
    if "range" not in settings:
        return Box()
    span = FACTOR.span(settings["transform"], [in_unit(end, unit) for end in settings["range"]])
    return Box((span,) * (3 if settings.get("per_channel") else 1))


def steps_in(sentence: str) -> Steps:
    """Return the steps of the preprocessing that a sentence of format 1 states."""
    if found := _SOUND_STEPS.fullmatch(sentence):
        steps: Steps = {"sound": True, "sample_rate": _whole(found["rate"])}
        steps |= {"length": _whole(found["length"]), "channels": 1 if found["mono"] else None}
    elif found := _IMAGE_STEPS.fullmatch(sentence):
        steps = {key: bool(found[key]) for key in ("volume", "eight_bit", "auto_gamma")}
        steps |= {key: json.loads(found[key] or "null") for key in ("frames", "mean", "std")}
        steps |= {"resize": found["resize"], "scale": float(found["scale"]), "sound": False}
        steps["channels"] = {"grey": 1, "RGB": 3}.get(found["channels"])
        if not found["resize"]:
            steps["size"] = found["height"] and [int(found["height"]), int(found["width"])]
        # The sentence leaves out the order that a processor of transformers has by itself.
        if found["order"] or "Processor" not in str(found["resize"]):
            steps["channel_order"] = "bgr" if found["order"] == "BGR" else "rgb"
    else:
        raise ValueError("the model's steps cannot be read")
    layout = found["layout"].lower().replace("d", "t")
    return steps | {"standardise": bool(found["standardise"]), "layout": layout}


def _whole(text: str | None) -> int | None:
    return None if text is None else int(text)


def _settled_steps(model: dict[str, Any]) -> Steps:
    """Version 0.1.0 has the channels, the layout and the frames only in words."""
    words = model["preprocessing"].split(", ")
    if words[0].startswith("sound") or not (model["outputs"] or model["behaviour"]):
        return {}
    tried = model["behaviour"] and model["behaviour"]["shape"][-1]
    frames = re.match(r"\d+(?= evenly spaced)", words[0])
    found = {
        "channels": 3 if "RGB" in words else 1 if "grey" in words else tried,
        "layout": words[-1].lower(),
        "frames": frames and int(frames[0]),
    }
    return {key: value for key, value in found.items() if value is not None}
