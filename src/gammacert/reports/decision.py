"""The gates: whether a run meets its requirement, and whether a release is no worse."""

from collections.abc import Collection
from dataclasses import dataclass

from gammacert.errors import UsageError
from gammacert.reports.comparison import RunPair
from gammacert.reports.summary import Summary, summarise
from gammacert.reports.text import percent
from gammacert.runs.gate import check_can_be_gated


@dataclass(frozen=True)
class Decision:
    met: bool | None
    """It is None where nothing was required."""
    reason: str
    brief: str = ""
    """The reason as the command prints it, with the share unrounded."""

    @property
    def word(self) -> str:
        return {True: "Passed", False: "Failed", None: "No requirement"}[self.met]

    def __str__(self) -> str:
        return f"{self.word}. {self.reason}"


def decide(summary: Summary, require: float | None = None) -> Decision:
    """Judge a run by `require`, or else by the requirement that is stored with it."""
    manifest, confidence = summary.manifest, summary.manifest.arguments.confidence
    if (require := manifest.arguments.require if require is None else require) is None:
        state = "This is a measurement" if summary.finished else "The run is unfinished"
        return Decision(None, f"{state}, and no pass mark was set.")
    share, whom, kind = summary.gated_share, "the inputs tested", ""
    reached = percent(summary.held, summary.inputs)
    if confidence is not None:
        whom, kind = (
            f"the population, with {100 * confidence:.10g}% confidence",
            "the population bound ",
        )
    elif summary.data_set_bound is not None:
        kind = "the guaranteed "
    required = f"The requirement is {100 * require:.10g}% of {whom}."
    if summary.obstacle:
        return Decision(False, f"{required} {summary.obstacle}", summary.obstacle)
    met = share >= require
    return Decision(
        met,
        f"{required} The result is {percent(share, 1) if kind else reached}.{manifest.verb.caveat}",
        f"{kind}{share:.6g} on {manifest.scope} is {'at least' if met else 'below'} {require:g}.",
    )


def decide_on_all(summaries: Collection[Summary]) -> Decision:
    """One failure fails them all."""
    decisions, count = list(map(decide, summaries)), len(summaries)
    if count == 1:
        return decisions[0]
    gated = [decision.met for decision in decisions if decision.met is not None]
    if not gated:
        return Decision(None, f"No pass mark was set for any of the {count} tests below.")
    reason = f"Requirements met: {sum(gated)} of {len(gated)}."
    if len(gated) < count:
        reason += f" No pass mark was set for {count - len(gated)} of the {count} tests."
    return Decision(all(gated), reason)


def decide_on_change(pair: RunPair, most: int) -> Decision:
    """Raise `UsageError` where an input could have got worse without being counted."""
    if cause := pair.blind_spot:
        raise UsageError(
            f"`--max-worse` cannot judge these runs: {cause}. Run both models to the end, on the "
            "same data and with the same options. With `--sample`, give both the same `--seed`."
        )
    check_can_be_gated(pair.after.manifest, "`--max-worse`")
    worse, new = len(pair.worse), summarise(pair.after)
    reason = f"{worse:,} of {pair.before.total:,} inputs got worse. The limit is {most:,}."
    if new.obstacle:
        return Decision(False, f"{reason} {new.obstacle}")
    if decide(new).met is False:
        reason += " Apart from this comparison, the new run fails its own requirement."
    return Decision(worse <= most, reason)
