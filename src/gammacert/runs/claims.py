"""The exact terms of a run's claim. The method writes its core, and the other parts add to it."""

from gammacert.engine.network import Network
from gammacert.methods.method import Wording
from gammacert.runs.plan import Plan


def exact_claim(plan: Plan, has_scans: bool) -> str:
    """`has_scans` says whether any input is DICOM or NIfTI, for which the window is named."""
    settings, network, pipeline = plan.settings, plan.evaluator.network, plan.evaluator.pipeline
    model, criterion = plan.subject.model.name, network.criterion
    if settings.precision:
        model += (
            f" in {settings.precision} (on {network.device.type}, in batches of {network.rows})"
        )
    window = "the file's window where values can be negative"
    window = f"the window {settings.window}" if settings.window else window
    place = pipeline.describe_place(window if has_scans and not settings.gain_acts else None)
    words = Wording(
        model, pipeline.transform, plan.box, place, pipeline.describe_storing, _how_run(network)
    )
    sentences = [plan.method.claim(words), criterion.describe()]
    sentences.append(pipeline.describe_pooling(criterion.over_frames))
    sentences.append(_gain_before_window(plan) if settings.gain_acts else pipeline.note)
    if settings.gain_acts and settings.curve:
        sentences.append(pipeline.note)
    if criterion.labels is None:
        sentences.append("Labels play no part, and an unchanged answer may be a wrong one.")
    if plan.method.is_served and settings.stage == "resized":
        sentences.append(
            "To serve an image that was changed after resizing, use `predict --resized`."
        )
    if settings.resized:
        sentences.append("The inputs were taken as already resized.")
    return " ".join(filter(None, sentences))


def seed_caveat(plan: Plan) -> str:
    """Return what the claim adds when the user chose the seed."""
    if not plan.method.draws:
        return ""
    return (
        f" The draws are those of seed {plan.settings.seed}, and must not have been known to "
        "whoever chose the model or the inputs."
    )


def _gain_before_window(plan: Plan) -> str:
    given, pipeline = plan.settings.window, plan.evaluator.pipeline
    window = f"the window {given}" if given else "the file's window"
    files = "grey DICOM and NIfTI" if given else "DICOM whose values need a window"
    rounded = " and, if integers, rounded there" if pipeline.rounding else ""
    later = " The other changes act on that picture." if pipeline.transform.dimensions > 1 else ""
    return (
        f"In {files}, gain multiplies the stored values, before the window. They are clipped to "
        f"what the file can store{rounded}. Then the rescale, {window} and any inversion make "
        f"the picture, which is rounded to its own depth.{later} In any other file, gain acts on "
        "the picture, in which 0 is black."
    )


def _how_run(network: Network) -> str:
    if network.rows == 1:
        return "The model was run exactly as given, on one input a call."
    if network.is_reference:
        return f"The model was run in batches that were padded to {network.rows} inputs."
    rechecked = ", and near-ties again alone" if network.criterion.has_margins else ""
    return (
        f"The model was run in batches{rechecked}. A model that quantises inside may answer "
        "otherwise on one input alone, which --batch-size 1 covers."
    )
