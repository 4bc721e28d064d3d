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


def decide(summary: Summary) -> Decision:
    """Judge a run by the requirements in its manifest. This is the one gate of all interfaces."""
    gate = summary.manifest.arguments
    tests = [_overall(summary, gate.require)] if gate.require is not None else []
    tests += [_each(summary, gate.require_each)] if gate.require_each is not None else []
    if not tests:
        state = "This is a measurement" if summary.finished else "The run is unfinished"
        return Decision(None, f"{state}, and no pass mark was set.")
    if summary.obstacle:
        return Decision(False, summary.obstacle, summary.obstacle)
    met = all(test.met for test in tests)
    briefs = (test.brief for test in tests if test.met == met)
    return Decision(met, " ".join(test.reason for test in tests), " Also, ".join(briefs))


def _with_confidence(summary: Summary) -> str:
    confidence = summary.manifest.arguments.confidence
    return "" if confidence is None else f", with {100 * confidence:.10g}% confidence"


def _overall(summary: Summary, require: float) -> Decision:
    manifest, share, level = summary.manifest, summary.gated_share, _with_confidence(summary)
    kind = "the population bound " if level else ""
    if summary.sweep:
        where = "on average" if manifest.arguments.on == "average" else "at the worst setting"
        kind = kind and "the lower bound "
        whom, scope = f"{summary.sweep.metric} {where}", where
    else:
        whom, scope = (
            "of the population" if level else "of the inputs tested",
            f"on {manifest.scope}",
        )
        kind = kind or ("" if summary.data_set_bound is None else "the guaranteed ")
    return Decision(
        met := share >= require,
        f"The requirement is {100 * require:.10g}% {whom}{level}. The result is "
        f"{percent(share, 1)}.{manifest.verb.caveat}",
        f"{kind}{share:.6g} {scope} is {'at least' if met else 'below'} {require:g}.",
    )


def _each(summary: Summary, require: float) -> Decision:
    """A part without inputs, such as a finding that no label has, is not shown to hold."""
    required = (
        f"Each class, finding and subgroup must reach {100 * require:.10g}%"
        f"{_with_confidence(summary)}."
    )
    for part in (part for part in summary.parts if not part.inputs):
        return Decision(False, f"{required} No input shows {part}.", f"no input shows {part}.")
    on_average = summary.manifest.arguments.on == "average"
    shares = [
        (summary.gated(part.average if on_average and part.average else part.worst), str(part))
        for part in summary.parts
    ]
    share, weakest = min(shares, key=lambda pair: pair[0], default=(0, "nothing"))
    return Decision(
        met := share >= require,
        f"{required} The weakest is {weakest}, at {percent(share, 1)}.",
        f"the weakest, {weakest}, has {share:.6g}, which is {'at least' if met else 'below'} "
        f"{require:g}.",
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
