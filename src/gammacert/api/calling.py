"""Turn a function of one `Request` into a public function of typed, documented keywords."""

import inspect
import math
import textwrap
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from pydantic import TypeAdapter, ValidationError

from gammacert.api.config import with_config
from gammacert.errors import UsageError, with_keywords
from gammacert.keywords import refuse_unknown
from gammacert.options import ARGUMENTS, Option, Request, options_of

P = ParamSpec("P")
Result = TypeVar("Result")
Owner = TypeVar("Owner")


class _Keywords(Generic[P]):
    """Gives a function a command's options. Type checkers see those of all commands."""

    def __init__(self, request: Callable[P, Request]) -> None: ...

    def __call__(
        self, command: str
    ) -> Callable[[Callable[[Request], Result]], Callable[P, Result]]:
        return lambda function: _with_options(command, function)

    def method(
        self, command: str
    ) -> Callable[[Callable[[Owner, Request], Result]], Callable[Concatenate[Owner, P], Result]]:
        return lambda function: _with_options(command, function)


with_options = _Keywords(Request)


def _with_options(command: str, function: Callable[..., Any]) -> Any:
    *leading, _ = inspect.signature(function).parameters.values()

    def signature() -> inspect.Signature:
        """It is worked out for each call, since a criterion may have added an option since."""
        rows = (one for one in options_of(command).values() if one.is_keyword_of(command))
        parameters = [_parameter(one, one.name in ARGUMENTS[command]) for one in rows]
        return inspect.signature(function).replace(parameters=[*leading, *parameters])

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        refuse_unknown(function, keywords, (known := signature()).parameters)
        given = dict(known.bind(*arguments, **keywords).arguments)
        owners = [given.pop(one.name) for one in leading]
        return function(*owners, request_for(command, given))

    call.__signature__ = signature()  # type: ignore[attr-defined]
    rows = (one for one in options_of(command).values() if one.is_keyword_of(command))
    lines = (f"{one.name}: {with_keywords(one.help_for(command))}" for one in rows)
    wrapped = (textwrap.fill(line, 92, subsequent_indent="    ") for line in lines)
    arguments = "Args:\n" + textwrap.indent("\n".join(wrapped), "    ")
    summary, marker, rest = inspect.cleandoc(function.__doc__ or "").partition("\n\nRaises:")
    head, returns, middle = summary.partition("\n\nReturns:")
    call.__doc__ = f"{head}\n\n{arguments}{returns}{middle}{marker}{rest}"
    return call


def _parameter(option: Option, is_needed: bool) -> inspect.Parameter:
    kinds = inspect.Parameter
    if is_needed:
        return kinds(option.name, kinds.POSITIONAL_OR_KEYWORD, annotation=option.kind)
    default = getattr(Request, option.name, None)
    return kinds(option.name, kinds.KEYWORD_ONLY, default=default, annotation=option.kind)


def request_for(command: str, given: dict[str, Any]) -> Request:
    """Check each value against its option's type. An option that is None keeps its default."""
    options = options_of(command)
    given = with_config(command, {name: one for name, one in given.items() if one is not None})
    for name in (name for name in ARGUMENTS[command] if name not in given):
        raise UsageError(f"{command} needs its {name.upper()}. Give it as an argument.")
    values = {name: _checked(options[name], one) for name, one in given.items()}
    more = {name: values.pop(name) for name in list(values) if not hasattr(Request, name)}
    return Request(**values, more=more)


def _checked(option: Option, value: Any) -> Any:
    if option.typed_as:
        return value
    named = f"`--{option.name.replace('_', '-')}`"
    is_choice = "Literal" in str(option.kind) and isinstance(value, str)
    try:
        checked = _adapter(option.kind).validate_python(value.lower() if is_choice else value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input", "It")
        raise UsageError(f"{named} cannot be {str(value)[:60]}. {problem}.") from None
    if option.least is not None and not option.least <= checked < math.inf:
        raise UsageError(f"{named} must be at least {option.least:g}, not {value}.")
    return checked


_adapter = cache(TypeAdapter)
