"""A command's arguments and flags, made from the table of options."""

import inspect
from collections.abc import Callable
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperCommand

from gammacert.errors import UsageError, flag_of
from gammacert.options import ARGUMENTS, Option, options_of

_GIVEN_ONCE = {
    "transform": "For several changes at once, use `audit` with a --vary NAME=LO:HI for each.",
    "group": "Give the widest unit, such as the patient rather than the visit.",
}


class WithRanges(TyperCommand):
    """Typer has no option that is a repeated pair, so each `--range LO HI` becomes `LO,HI`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, joined = iter(args), []
        for word in words:
            joined += [word, ",".join(islice(words, 2))] if word == "--range" else [word]
        return super().parse_args(ctx, joined)


def flag(text: str, *names: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(
        *names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False
    )


class WithFlags:
    """A function of keywords, with the signature from which Typer makes a command's flags.

    The signature is worked out when Typer asks, since a criterion may have added an option.
    """

    def __init__(self, command: str, run: Callable[..., None], has_json: bool) -> None:
        self.__name__, self._run, self._has_json = command, run, has_json

    def __call__(self, **arguments: Any) -> None:
        self._run(**arguments)

    @property
    def __signature__(self) -> inspect.Signature:
        options = (one for one in options_of(self.__name__).values() if one.only != "api")
        parameters = [_parameter(self.__name__, option) for option in options]
        if self._has_json:
            as_json = Annotated[bool, flag("Print the summary as JSON.", "--json", panel="Run")]
            parameters.append(_keyword("as_json", as_json, False))
        return inspect.Signature(parameters)

    @property
    def __annotations__(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: one.annotation for name, one in self.__signature__.parameters.items()}


def _keyword(
    name: str, annotation: Any, default: Any = inspect.Parameter.empty
) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=annotation)


def _parameter(command: str, option: Option) -> inspect.Parameter:
    kind: Any = option.typed_as or _plain_type(option.kind)
    text, is_needed = (
        option.help_for(command).split(" In Python")[0],
        option.name in ARGUMENTS[command],
    )
    if is_needed and option.name != "out":
        argument = typer.Argument(metavar=option.metavar, help=text, show_default=False)
        if "config" in options_of(command):  # The file may give it.
            return _keyword(option.name, Annotated[kind | None, argument], None)
        return _keyword(option.name, Annotated[kind, argument])
    name = option.flag or flag_of(option.name)
    described = flag(text, name, metavar=option.metavar, panel=option.panel)
    if is_needed:
        return _keyword(option.name, Annotated[kind, described])
    return _keyword(option.name, Annotated[kind | None, described], None)


def _plain_type(declared: Any) -> Any:
    """Choices are checked with the API's keywords, so that both refuse in the same words."""
    if get_origin(declared) in (Union, UnionType):
        (declared,) = (one for one in get_args(declared) if one is not NoneType)
    return str if get_origin(declared) is Literal else declared


def as_keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """The parser gives a list for these flags, since it would silently keep the last of several."""
    for name, remedy in _GIVEN_ONCE.items():
        if len(values := arguments.get(name) or ()) > 1:
            raise UsageError(f"A run takes one --{name}. {remedy}")
        if name in arguments:
            arguments[name] = values[0] if values else None
    return {name: value for name, value in arguments.items() if value != []}
