"""Which runs can be gated, and which have a bound for the population."""

from gammacert.errors import UsageError
from gammacert.runs.manifest import Manifest

CONFIDENCE = 0.95


def lacks_population_bound(manifest: Manifest) -> str | None:
    """Say why the run tells nothing about a population even when it is finished, if so."""
    if manifest.verb.no_bound:
        return manifest.verb.no_bound
    if _cut_by_limit(manifest):
        return "the first inputs of the data are not a random sample"
    if column := manifest.data.likely_group:
        return f"the column {column} repeats its values, so the inputs may not be independent"
    return None


def _cut_by_limit(manifest: Manifest) -> bool:
    """Of a stream, only the end shows that the limit left nothing out."""
    limit, inputs = manifest.arguments.limit or 0, manifest.data.inputs
    return manifest.data.selection == "first" and (inputs is None or inputs >= limit)


def check_gate(require: float | None, manifest: Manifest) -> None:
    """Raise `UsageError` if no outcome of this run could show that `require` is met."""
    if (confidence := manifest.arguments.confidence) is not None:
        if not 0.5 <= confidence < 1:
            raise UsageError(f"`--confidence` is at least 0.5 and below 1, not {confidence:g}.")
        if reason := lacks_population_bound(manifest):
            remedy = (
                "Use audit, prove or certify for each image, on all the data or with `--sample N`."
            )
            if (column := manifest.data.likely_group) and column in reason:
                remedy = f"Run with `--group {column}`, or with `--group none` if they are."
            raise UsageError(
                f"`--confidence` needs a bound for the population, but {reason}. {remedy}"
            )
    if require is None:
        return
    if manifest.scope is None or not 0 <= require <= 1:
        raise UsageError("`--require` takes a share from 0 to 1, and needs `--range` or `--vary`.")
    check_can_be_gated(manifest, "`--require`")


def check_can_be_gated(manifest: Manifest, gate: str) -> None:
    """Raise `UsageError` for a run on which no gate may rest. `gate` names the gate's option."""
    if manifest.verb.no_gate:
        raise UsageError(manifest.verb.no_gate.format(gate=gate))
    if _cut_by_limit(manifest):
        raise UsageError(
            f"`--limit` takes the first inputs, and data is often sorted, so {gate} could judge "
            "only part of it, such as one class. Use all the data, or `--sample N` for a random N."
        )
