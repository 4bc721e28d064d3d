"""What a run claims, in plain words. Every summary, report and run.json opens with it."""

from typing import Any

from gammacert.theory.intervals import Interval


def claim(command: str, settings: dict[str, Any], model: str) -> str:
    span = "the record's interval" if settings["range"] is None else Interval(*settings["range"])
    place = "the file's own values" if settings["stage"] == "original" else "the resized image"
    attack = f"{settings['transform']} factor in {span}, applied to {place} in floating point"
    smoothed = (
        f"the smoothed model ({model} under {settings['transform']} drawn from "
        f"{settings.get('distribution')})"
    )
    if command == "certify":
        return (
            f"For each certified input, {smoothed} keeps its answer under every {attack}. Each "
            f"certificate is wrong with probability at most {settings['alpha']:g}. It is about "
            "the model that `predict` serves: not the plain model, and not a file that was "
            "saved again as integers."
        )
    if command == "predict":
        return (
            f"Each prediction is the answer of {smoothed}, applied to {place}, except with "
            f"probability at most {settings['alpha']:g}. Nothing is claimed about changed inputs."
        )
    subject = f"an estimate of {smoothed}" if "distribution" in settings else f"{model}, as it is,"
    return (
        f"Evidence only: for each observed input, {subject} kept its answer at steps of "
        f"{settings['step']:g} of the {attack}. Nothing is claimed between the steps."
    )
