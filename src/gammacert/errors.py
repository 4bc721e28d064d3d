"""The errors that gammacert raises, and how each interface words the options that they name.

A message marks an option, with any values, in backticks: "Give `--task detection`." The command
prints that as `--task detection`, and Python as `task='detection'`.
"""

from typing import NamedTuple

_FLAGS = {"from_run": "--from", "start": "--from"}
"""The flags that are not spelled as their keywords are."""


class Mention(NamedTuple):
    """An option that a message names, by its keyword, with the values that it suggests."""

    option: str
    values: tuple[str, ...]

    def as_flag(self) -> str:
        return " ".join([flag_of(self.option), *self.values])

    def as_keyword(self) -> str:
        if self.option.startswith("no_"):
            return f"{self.option.removeprefix('no_')}=False"
        values = [one if _is_code(one) else repr(one) for one in self.values]
        if not values:
            return f"`{self.option}`"
        return f"{self.option}={values[0] if len(values) == 1 else '(' + ', '.join(values) + ')'}"


def flag_of(option: str) -> str:
    return _FLAGS.get(option, f"--{option.replace('_', '-')}")


def _is_code(value: str) -> bool:
    """Whether a value is a number, or the placeholder for one."""
    return value == "N" or value.lstrip("-").replace(".", "", 1).isdecimal()


def _parts(message: str) -> list[str | Mention]:
    first, *marked = message.split("`--")
    parts: list[str | Mention] = [first]
    for text in marked:
        mention, _, rest = text.partition("`")
        name, *values = mention.split(" ")
        parts += [Mention(name.replace("-", "_"), tuple(values)), rest]
    return parts


def with_flags(message: str) -> str:
    """Return a message as the command prints it."""
    return "".join(one if isinstance(one, str) else one.as_flag() for one in _parts(message))


def with_keywords(message: str) -> str:
    """Return a message as it reads in Python.

    >>> with_keywords("Add `--range 0.8 1.25` and `--method count`, or drop `--per-channel`.")
    "Add range=(0.8, 1.25) and method='count', or drop `per_channel`."
    """
    return "".join(one if isinstance(one, str) else one.as_keyword() for one in _parts(message))


class ExplainedError(Exception):
    """An error whose message names its cause and its remedy. Quote `message` in another error."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    @property
    def mentions(self) -> list[Mention]:
        return [part for part in _parts(self.message) if isinstance(part, Mention)]

    def __str__(self) -> str:
        return with_keywords(self.message)


class UsageError(ExplainedError, ValueError):
    """The request cannot be run."""


class InputError(UsageError):
    """One input cannot be judged. Within a run it becomes an `error` record."""


class UnreadableError(InputError):
    """One file cannot be decoded, which says nothing about the other inputs."""


class StoppedError(ExplainedError, RuntimeError):
    """A run cannot go on, through no fault of an input. The same command resumes it."""


class DivergedError(ExplainedError, ArithmeticError):
    """A training's loss stopped being a number."""


def describe(error: BaseException) -> str:
    """Return an error from other people's code in one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {' '.join(line.strip() for line in lines)[:400]}".rstrip(": ")
