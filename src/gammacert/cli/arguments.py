"""A command's arguments and flags, made from the options of the API's function."""

import dataclasses
import inspect
from collections.abc import Callable
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperCommand

from gammacert.errors import UsageError
from gammacert.runs.options import Option, described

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


def with_flags_of(kind: Any, command: Callable[..., None], json: bool) -> Callable[..., None]:
    """`command`, which takes keywords, with the signature that Typer reads."""
    fields, options = {one.name: one for one in dataclasses.fields(kind)}, described(kind)
    parameters = [
        _parameter(fields[name], options[name])
        for name in inspect.signature(kind).parameters
        if options[name].only != "api"
    ]
    if json:
        as_json = Annotated[bool, flag("Print the summary as JSON.", "--json", panel="Run")]
        parameters.append(_keyword("as_json", as_json, False))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=annotation)


def _parameter(field: dataclasses.Field[Any], option: Option) -> inspect.Parameter:
    kind, text = option.typed_as or _plain_type(field.type), option.help.split(" In Python")[0]
    if not field.kw_only and option.flag is None:
        argument = typer.Argument(metavar=option.metavar, help=text)
        return _keyword(field.name, Annotated[kind, argument], inspect.Parameter.empty)
    name = option.flag or f"--{field.name.replace('_', '-')}"
    described = flag(text, name, metavar=option.metavar, panel=option.panel)
    if not field.kw_only:
        return _keyword(field.name, Annotated[kind, described], inspect.Parameter.empty)
    return _keyword(field.name, Annotated[kind | None, described], None)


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
    return arguments
