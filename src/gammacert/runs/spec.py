"""One run as one value, from which it can be carried out, stored, resumed and served."""

import dataclasses
import secrets
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self, get_type_hints

from pydantic import TypeAdapter, ValidationError

from gammacert.errors import UsageError
from gammacert.runs.options import (
    AuditOptions,
    CertifyOptions,
    PredictOptions,
    ProveOptions,
    ScanOptions,
    described,
)

VERBS = {
    "audit": AuditOptions,
    "certify": CertifyOptions,
    "predict": PredictOptions,
    "prove": ProveOptions,
    "scan": ScanOptions,
}


def fresh_seed() -> int:
    """Under 2**53, which every reader of JSON holds exactly."""
    return secrets.randbits(53)


@dataclass(frozen=True, kw_only=True)
class RunSpec(CertifyOptions, AuditOptions, ScanOptions, ProveOptions, PredictOptions):
    """The options of all verbs. Those that are not the `command`'s keep their defaults."""

    command: str
    transform_code: str | None = None
    """A digest of a transformation that is the user's own code."""
    distribution_code: str | None = None
    task_code: str | None = None
    encoder: str | None = None
    """The libraries behind a lossy `store` with their versions, or a digest of the user's code."""
    gain_acts: Literal["before the window", "after the window"] | None = None
    """Stored if a run has a gain and windowed inputs. Runs that lack it are served as "after"."""

    @classmethod
    def of(cls, command: str, options: Any, **more: Any) -> Self:
        return cls(command=command, **vars(options), **more)

    def with_(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def stored(self, section: str) -> dict[str, Any]:
        """As JSON holds it, once every object in it has been replaced by its name."""
        names = [n for n, one in described(VERBS[self.command]).items() if one.stored == section]
        if section == "settings":
            derived = ("transform_code", "distribution_code", "task_code", "encoder", "gain_acts")
            names += [name for name in derived if vars(self)[name]]
        values = ((name, vars(self)[name]) for name in names)
        return {name: list(one) if isinstance(one, tuple) else one for name, one in values}


def checked(kind: Any, given: dict[str, Any], *, stored: bool = False) -> dict[str, Any]:
    """These options, each of its declared type. Objects are left to the code that takes them."""
    values, options = dict(given), described(kind)
    for name, value in given.items():
        option = options.get(name)
        if value is None or option is None or (option.typed_as and not stored):
            continue
        flag = (option.flag or f"--{name.replace('_', '-')}").partition("/")[0]
        try:
            is_choice = "Literal" in str(_types(kind)[name]) and isinstance(value, str)
            values[name] = _adapter(kind, name).validate_python(
                value.lower() if is_choice else value
            )
        except ValidationError as error:
            problem = error.errors()[0]["msg"].replace("Input", "It")
            raise UsageError(f"{flag} cannot be {str(value)[:60]}. {problem}.") from None
        if option.least is not None and not option.least <= values[name] < float("inf"):
            raise UsageError(f"{flag} must be at least {option.least:g}, not {value}.")
    return values


@cache
def _adapter(kind: Any, name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_types(kind)[name], config={"arbitrary_types_allowed": True})


_types = cache(get_type_hints)
