"""Passed or failed: runs against their requirements, in plain words."""

from collections.abc import Collection
from dataclasses import dataclass

from gammacert.errors import UsageError
from gammacert.reports.comparison import Comparison
from gammacert.reports.summary import Run
from gammacert.reports.text import percent
from gammacert.runs.gate import check_can_be_gated


@dataclass(frozen=True)
class Verdict:
    met: bool | None
    """None where nothing was required."""
    reason: str

    @property
    def word(self) -> str:
        return {True: "Passed", False: "Failed", None: "No requirement"}[self.met]

    def __str__(self) -> str:
        return f"{self.word}. {self.reason}"


def verdict_on(run: Run) -> Verdict:
    spec = run.manifest.spec
    if spec.require is None:
        state = "This is a measurement" if run.finished else "The run is unfinished"
        return Verdict(None, f"{state}, and no pass mark was set.")
    required = f"The requirement is {100 * spec.require:.10g}% of "
    if spec.confidence is None:
        required += "the inputs tested"
    else:
        required += f"the population, with {100 * spec.confidence:.10g}% confidence"
    if obstacle := run.obstacle():
        return Verdict(False, f"{required}. {obstacle}")
    share = run.gated_share()
    counted = spec.confidence is None and run.data_set_bound() is None
    reached = percent(run.held, run.total) if counted else percent(share, 1)
    caveat = " A scan is evidence, and no guarantee." if run.manifest.command == "scan" else ""
    return Verdict(run.reaches(spec.require), f"{required}. The result is {reached}.{caveat}")


def verdict_on_all(runs: Collection[Run]) -> Verdict:
    """One failure fails them all."""
    verdicts = [verdict_on(run) for run in runs]
    if len(verdicts) == 1:
        return verdicts[0]
    gated = [verdict.met for verdict in verdicts if verdict.met is not None]
    if not gated:
        return Verdict(None, f"No pass mark was set for any of the {len(runs)} tests below.")
    reason = f"Requirements met: {sum(gated)} of {len(gated)}."
    if len(gated) < len(runs):
        reason += f" No pass mark was set for {len(runs) - len(gated)} of the {len(runs)} tests."
    return Verdict(all(gated), reason)


def verdict_on_change(comparison: Comparison, most: int) -> Verdict:
    """Raises `UsageError` where an input could have got worse without being counted."""
    if cause := comparison.blind_spot:
        raise UsageError(
            f"--max-worse cannot judge these runs: {cause}. Run both models to the end, on the "
            "same data and with the same options. With --sample, give both the same --seed."
        )
    check_can_be_gated(comparison.after.manifest, "--max-worse")
    worse, inputs = len(comparison.worse()), comparison.before.total
    reason = f"{worse:,} of {inputs:,} inputs got worse. The limit is {most:,}."
    if obstacle := comparison.after.obstacle():
        return Verdict(False, f"{reason} {obstacle}")
    if verdict_on(comparison.after).met is False:
        reason += " Apart from this comparison, the new run fails its own requirement."
    return Verdict(worse <= most, reason)
