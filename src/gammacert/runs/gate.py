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


def check_gate(manifest: Manifest) -> None:
    """Raise `UsageError` if no outcome of this run could show that its requirement is met."""
    gate = manifest.arguments
    if (confidence := gate.confidence) is not None:
        if not 0.5 <= confidence < 1:
            raise UsageError(f"`--confidence` is at least 0.5 and below 1, not {confidence:g}.")
        if reason := lacks_population_bound(manifest):
            remedy = (
                "Use sweep, or audit, prove or certify for each image, on all the data or with "
                "`--sample N`."
            )
            if (column := manifest.data.likely_group) and column in reason:
                remedy = f"Run with `--group {column}`, or with `--group none` if they are."
            raise UsageError(
                f"`--confidence` needs a bound for the population, but {reason}. {remedy}"
            )
    if gate.on == "average" and not manifest.verb.measures:
        raise UsageError("`--on average` goes with `sweep`, which alone measures an average.")
    if gate.envelope and gate.require is None:
        raise UsageError("`--envelope` looks for ranges that meet `--require`. Add that.")
    for name, share in (("`--require`", gate.require), ("`--require-each`", gate.require_each)):
        if share is None:
            continue
        if manifest.scope is None or not 0 <= share <= 1:
            raise UsageError(f"{name} takes a share from 0 to 1, and needs `--range` or `--vary`.")
        check_can_be_gated(manifest, name)
    if gate.require_each is not None:
        _check_has_parts(manifest)


def _check_has_parts(manifest: Manifest) -> None:
    if manifest.verb.no_bound:
        raise UsageError(f"`--require-each` cannot judge this run, since {manifest.verb.no_bound}.")
    if manifest.model.answers == "other" and not manifest.arguments.by:
        raise UsageError(
            "This task has no classes for `--require-each` to judge. Name subgroups with `--by`."
        )
    if manifest.settings.retires and manifest.arguments.on != "average":
        raise UsageError(
            "This sweep retired settings that may be the worst for one class or subgroup. Run it "
            "again with `--require-each`, which keeps them all."
        )


def check_can_be_gated(manifest: Manifest, gate: str) -> None:
    """Raise `UsageError` for a run on which no gate may rest. `gate` names the gate's option."""
    if manifest.verb.no_gate:
        raise UsageError(manifest.verb.no_gate.format(gate=gate))
    if _cut_by_limit(manifest):
        raise UsageError(
            f"`--limit` takes the first inputs, and data is often sorted, so {gate} could judge "
            "only part of it, such as one class. Use all the data, or `--sample N` for a random N."
        )
