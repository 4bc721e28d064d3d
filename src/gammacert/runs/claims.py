"""What a run claims, in plain words. Every summary, report and run.json opens with it."""

from typing import Any

from gammacert.methods.fixed_error import ALPHA_E
from gammacert.theory.intervals import Interval


def claim(
    command: str, settings: dict[str, Any], derived: dict[str, Any], model: str, dicom: bool
) -> str:
    place = "the file's own values" if settings["stage"] == "original" else "the resized image"
    if dicom:
        window = settings["window"]
        windowed = (
            "after the file's window where signed"
            if window is None
            else f"after the window {window}"
        )
        place += f" (for DICOM, the stored pixel values, {windowed}, with MONOCHROME1 inverted)"
    attack = _attack(settings, place)
    noise = f", over Gaussian noise of {settings['noise']:g}" if settings.get("noise") else ""
    smoothed = (
        f"the smoothed model ({model} under {settings['transform']} drawn from "
        f"{settings.get('distribution')}{noise})"
    )
    if command == "prove":
        return (
            f"For each proved input, {model}, as it is, gives its original answer under every "
            f"{attack}. Every distinct image was run, so there is no chance of error. Other "
            "rounding, JPEG and repeated saves are not covered."
        )
    if command == "predict":
        return (
            f"Each prediction is the answer of {smoothed}, applied to {place}, except with "
            f"probability at most {settings['alpha']:g}. Nothing is claimed about changed inputs."
        )
    if command == "scan":
        subject = (
            f"an estimate of {smoothed}" if settings.get("smoothed") else f"{model}, as it is,"
        )
        return (
            f"Evidence only: for each observed input, {subject} kept its answer at steps of "
            f"{settings['step']:g} of the {attack}. Nothing is claimed between the steps."
        )
    keeps = f"{smoothed} keeps its answer under every {attack}"
    if settings.get("accounting") == "paper":
        return (
            f"No guarantee: the paper's accounting estimates for which inputs {keeps}. It takes "
            f"one rounding error of {derived['error']:.4f} for all images, and is for comparison."
        )
    if settings.get("accounting") == "data-set":
        return (
            f"For at least the guaranteed share of this data set, {keeps}, except with probability "
            f"{settings['alpha'] + ALPHA_E:g}. No single input is certified: the rounding error of "
            f"{derived['error']:.4f} covers {settings['coverage']:g} of images and factors."
        )
    uncovered = "other rounding or JPEG" if noise else "a file that was saved again as integers"
    return (
        f"For each certified input, {keeps}. Each certificate is wrong with probability at most "
        f"{settings['alpha']:g}. It is about the model that `predict` serves, not the plain "
        f"model, and does not cover {uncovered}."
    )


def _attack(settings: dict[str, Any], place: str) -> str:
    span = "the record's interval" if settings["range"] is None else Interval(*settings["range"])
    name, _, resampler = settings["transform"].partition(":")
    rounding = settings.get("rounding")
    if resampler:
        return (
            f"rescaling factor in {span}, applied to {place} (there and back with Pillow's "
            f"{resampler} resampler, the size rounded by `{rounding}`) and stored losslessly"
        )
    if rounding is None:
        return f"{name} factor in {span}, applied to {place} in floating point"
    stored = f"rounded once by `{rounding}` and stored losslessly"
    return f"{name} factor in {span}, applied to {place}, {stored}"
