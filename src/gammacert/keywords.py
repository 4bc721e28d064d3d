"""What a Python caller sees: typed keywords, and errors that name keywords rather than flags."""

import difflib
import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from gammacert.errors import DivergedError, UsageError

P = ParamSpec("P")
R = TypeVar("R")

_VALUE = r"-?\d[\w.]*(?<!\.)|[\w:=-]+(?:[,:][\w:=-]+)+|map|count|double-smoothing|data-set|paper"
_VALUE += r"|per-image|original|resized|cpu|gain|rescale|none|nearest|floor|multi-label|detection"
_VALUE += r"|classify|regression|embedding|segmentation|gamma|exposure|lossless|cuda|ogg"
_VALUE += r"|absent|present"
_FLAG = re.compile(rf"(?<![^\s`(])--([a-z][a-z-]*[a-z])((?: (?:{_VALUE})(?![\w-])){{0,2}})")
_KEYWORDS = {"from": "from_run", "no-pictures": "pictures=False"}
_ONLY_IN_THE_COMMAND = {
    "require": "For a gate, call `meets` on the Results, as in results.meets(0.9).",
    "json": "Call `summary` on the Results.",
}


def with_keywords(message: str, renamed: dict[str, str] = _KEYWORDS) -> str:
    """A message that was written for the command, as it reads in Python.

    >>> with_keywords("Add --range 0.8 1.25 and --method count, or drop --per-channel.")
    "Add range=(0.8, 1.25) and method='count', or drop `per_channel`."
    """

    def keyword(flag: re.Match[str]) -> str:
        name = renamed.get(flag[1], flag[1].replace("-", "_"))
        words = [w if re.fullmatch(r"-?[\d.]+", w) else repr(w) for w in flag[2].split()]
        if not words:
            quoted = message[: flag.start()].count("`") % 2
            return name if quoted else f"`{name}`"
        return f"{name}={words[0]}" if len(words) == 1 else f"{name}=({', '.join(words)})"

    return _FLAG.sub(keyword, message)


def public(function: Callable[P, R], renamed: dict[str, str] = _KEYWORDS) -> Callable[P, R]:
    """A mistyped keyword gets the nearest one, and errors name keywords."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> R:
        for name in keywords.keys() - known.keys():
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            called = function.__qualname__.removesuffix(".__init__")
            remedy = _ONLY_IN_THE_COMMAND.get(name, f"The nearest is {nearest!r}.")
            raise TypeError(f"{called}() takes no keyword {name!r}. {remedy}")
        try:
            return function(*arguments, **keywords)
        except (UsageError, DivergedError) as error:
            vars(error).setdefault("with_flags", str(error))
            error.args = (with_keywords(vars(error)["with_flags"], renamed),)
            raise

    return checked
