"""Help a Python caller who mistypes a keyword."""

import difflib
import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_ONLY_IN_THE_COMMAND = {
    "require": "For a gate, call `meets` on the Results, as in results.meets(0.9).",
    "require_each": "For a gate, call `meets` on the Results, as in results.meets(0.9, each=0.8).",
    "json": "Call `summary` on the Results.",
}


def refuse_unknown(
    function: Callable[..., object], given: Collection[str], known: Collection[str]
) -> None:
    for name in set(given) - set(known):
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
        called = function.__qualname__.removesuffix(".__init__")
        remedy = _ONLY_IN_THE_COMMAND.get(name, f"The nearest is {nearest!r}.")
        raise TypeError(f"{called}() takes no keyword {name!r}. {remedy}")


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function answer a mistyped keyword with the nearest one."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        refuse_unknown(function, keywords, known)
        return function(*arguments, **keywords)

    return checked
