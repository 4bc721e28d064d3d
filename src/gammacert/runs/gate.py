"""Which runs can be gated, and on what."""

from gammacert.errors import UsageError
from gammacert.runs.manifest import Manifest

CONFIDENCE = 0.95


def lacks_population_bound(manifest: Manifest) -> str | None:
    """Why the run says nothing about a population even when it is finished; None if it does."""
    spec = manifest.spec
    if manifest.command in ("scan", "predict"):
        return f"{manifest.command} guarantees nothing about changed inputs"
    if spec.accounting not in (None, "per-image"):
        return f"the {spec.accounting} accounting certifies no single input"
    if _cut_by_limit(manifest):
        return "the first inputs of the data are not a random sample"
    if column := manifest.data.likely_group:
        return f"the column {column} repeats its values, so the inputs may not be independent"
    return None


def _cut_by_limit(manifest: Manifest) -> bool:
    limit, data = manifest.spec.limit, manifest.data
    # Of a stream, only the end shows that the limit left nothing out. Format 1 has no `selection`.
    limited = data.selection == "first" or (data.selection is None and limit is not None)
    return limited and (data.inputs is None or data.inputs >= (limit or 0))


def check_gate(require: float | None, manifest: Manifest) -> None:
    """Raise `UsageError` if no outcome of this run could show that `require` is met."""
    if (confidence := manifest.spec.confidence) is not None:
        if not 0.5 <= confidence < 1:
            raise UsageError(f"--confidence is at least 0.5 and below 1, not {confidence:g}.")
        if reason := lacks_population_bound(manifest):
            remedy = (
                "Use audit, prove or certify for each image, on all the data or with --sample N."
            )
            if (column := manifest.data.likely_group) and column in reason:
                remedy = f"Run with --group {column}, or with --group none if they are."
            raise UsageError(
                f"--confidence needs a bound for the population, but {reason}. {remedy}"
            )
    if require is None:
        return
    if manifest.scope is None or not 0 <= require <= 1:
        raise UsageError("--require takes a share from 0 to 1, and needs --range or --vary.")
    check_can_be_gated(manifest, "--require")


def check_can_be_gated(manifest: Manifest, flag: str) -> None:
    """Raise `UsageError` for a run on which no gate may rest. `flag` names the gate."""
    if manifest.spec.accounting == "paper":
        raise UsageError(
            f"--accounting paper gives an estimate and no guarantee, so {flag} cannot gate on "
            "it. Use --accounting per-image or data-set."
        )
    # Format 1 does not say whether its data was sorted.
    if manifest.data.sorted_head or (manifest.data.selection is None and _cut_by_limit(manifest)):
        raise UsageError(
            f"--limit takes the first inputs, and this data may be sorted, so {flag} could judge "
            "only part of it, such as one class. Use --sample N for a random N."
        )
