"""The commands. Each passes its arguments to the function of the same name in the API."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import gammacert
from gammacert.cli.arguments import WithFlags, WithRanges, as_keywords, flag
from gammacert.cli.display import NOT_MET, explained, prints_to_stderr, say, show, write
from gammacert.options import Request, options_of
from gammacert.theory.intervals import parse_factor

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    help="""Does a model's answer survive a change of exposure, gamma, contrast or volume?

    Use **sweep** for its accuracy under those conditions, **audit** for the inputs that keep their
    answer throughout, or **prove** to try every 8-bit result of one change.
    To ship its smoothed version, use **certify**, and serve it with **predict**.
    """,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"gammacert {gammacert.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def add_command(
    name: str, help: str, display: Callable[[Any, Request, bool], int], has_json: bool = True
) -> None:
    """`display` shows what the API's function of this name returns, and gives the exit status."""

    def run(**arguments: Any) -> None:
        with explained():
            from gammacert.api.calling import request_for

            as_json = arguments.pop("as_json", False)
            progress = {"progress": True} if "progress" in options_of(name) else {}
            request = request_for(name, as_keywords(arguments) | progress)
            with prints_to_stderr():
                result = inspect.unwrap(getattr(gammacert, name.replace("-", "_")))(request)
            status = display(result, request, as_json)
        raise typer.Exit(status)

    app.command(name, help=help)(WithFlags(name, run, has_json))


def _show_training(training: object, request: Request, as_json: bool) -> int:
    say(training)
    return 0


def _show_export(path: Path, request: Request, as_json: bool) -> int:
    say(f"Wrote {path}, which gives the model's own outputs. The verbs take it without options.")
    return 0


def _show_error(estimate: Any, request: Request, as_json: bool) -> int:
    if as_json:
        write(json.dumps(estimate.summary(), indent=2))
    else:
        plot = f"\nPlot: {Path(request.out, 'conversion-error.png')}" if request.out else ""
        say(f"{estimate}{plot}")
    return 0


_VERBS = {
    "sweep": "Measure the accuracy under each condition, with bounds and blame. Start here.",
    "audit": "Show that the model, as it is, changes its answer at under 5% of the settings.",
    "scan": "Step outward from factor 1 until the answer changes. Evidence, not a guarantee.",
    "prove": "Prove the model as it is, on every image that --range can store, or find a "
    "counterexample.",
    "certify": "Certify the smoothed model, which predict serves: not the model as it is.\n\n"
    "Without --range, each input gets the widest interval that --passes allows.",
    "predict": "Give the smoothed model's answers.",
}
for verb, purpose in _VERBS.items():
    add_command(verb, purpose, lambda results, request, as_json: show(results, as_json))
add_command(
    "train",
    "Train a model for the audit that it failed (--vary, --store), or for a smoothing.",
    _show_training,
    has_json=False,
)
add_command(
    "export",
    "Write a checkpoint or a torch model as ONNX, with its preprocessing and class names.",
    _show_export,
    has_json=False,
)
add_command(
    "conversion-error",
    "Estimate the paper's bound E on the error of storing a changed image.",
    _show_error,
)


@app.command(cls=WithRanges)
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders that --out wrote.")],
    out: Annotated[
        Path,
        flag(
            "A folder for everything (gammacert-report), or one file: the page (.html), the "
            "records (.csv), the curves (.svg, .png, .pdf) or a table by ranges (.tex, .md)."
        ),
    ] = Path("gammacert-report"),
    no_pictures: Annotated[bool, flag("Leave the thumbnails out.", "--no-pictures")] = False,
    require: Annotated[
        float | None, flag("Judge every run by this share; exit with 1 if not met.", metavar="F")
    ] = None,
    require_each: Annotated[
        float | None, flag("The same, for each class, finding and subgroup.", metavar="F")
    ] = None,
    on: Annotated[
        str | None,
        flag("Judge a sweep at its worst setting or on average.", metavar="worst|average"),
    ] = None,
    confidence: Annotated[
        float | None, flag("Judge the population bound, at this confidence.", metavar="C")
    ] = None,
    max_worse: Annotated[
        int | None, flag("For OLD NEW: exit with 1 if more inputs got worse.", metavar="N")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        flag(
            "A column of the table, also for a .csv. Repeat it for more.",
            "--range",
            metavar="LO HI",
        ),
    ] = None,
) -> None:
    """Report on one model's runs, or compare runs and list the inputs that got worse."""
    with explained():
        made = gammacert.report(
            *runs,
            out=out,
            pictures=not no_pictures,
            require=require,
            require_each=require_each,
            on=cast(Any, on),
            confidence=confidence,
            max_worse=max_worse,
            ranges=[cast(Any, pair.split(",")) for pair in ranges or ()],
        )
        say(made)
    raise typer.Exit(NOT_MET if made.met is False else 0)


@app.command()
def bounds(
    pa: Annotated[float, flag("A lower bound on the top class's probability.")],
    pb: Annotated[float | None, flag("An upper bound for each other class (1 - pA).")] = None,
    distribution: Annotated[str | None, flag("As for certify (rayleigh).", metavar="NAME")] = None,
    dimensions: Annotated[int, flag("How many factors change at once (1).", metavar="N")] = 1,
    factors: Annotated[str | None, flag("Judge these factors together.", metavar="A,B,...")] = None,
    plot: Annotated[
        Path | None, flag("Save the region for two factors.", metavar="FILE.png")
    ] = None,
) -> None:
    """Print the factors that Theorems 3 and 4 certify for given probabilities."""
    law = distribution or "rayleigh"
    with explained():
        side = gammacert.bounds(pa, pb, law, dimensions=dimensions, plot=plot)
        lead = factors and gammacert.margin([*map(parse_factor, factors.split(","))], pa, pb, law)
        if side is None:
            say("Nothing is certified: pA must be above pB, which is 1 - pA unless --pb gives it.")
            return
        if isinstance(lead, float):
            verdict = "certified" if lead > 0 else "not certified"
            say(f"The factors {factors} are {verdict}: the margin is {lead:.6g}.")
        else:
            which = "every factor" if dimensions == 1 else f"any {dimensions} factors"
            say(f"The smoothed model keeps its answer for {which} in {side} (rounded inward).")
        if plot is not None:
            say(f"Plot: {plot}")


@app.command()
def demo(
    out: Annotated[Path, flag("Where to store the run (gammacert-demo).", metavar="DIR")] = Path(
        "gammacert-demo"
    ),
) -> None:
    """Audit a pretrained ResNet-18 on sample photos, and write the report."""
    with explained():
        status = show(gammacert.demo(out, progress=True))
    raise typer.Exit(status)
