"""Parts that are chosen by name: transformations, storage formats, criteria and methods."""

from collections.abc import Callable
from typing import TypeVar

from gammacert.errors import UsageError

Part = TypeVar("Part")


class Registry(dict[str, Part]):
    """Maps each name to what builds the part. Add yours as to any dict."""

    def __init__(self, kind: str, parts: dict[str, Part], others: str = "") -> None:
        super().__init__(parts)
        self.kind, self._others = kind, others

    def __missing__(self, name: str) -> Part:
        choices = ", ".join([*self, self._others] if self._others else self)
        raise UsageError(f"Unknown {self.kind} {name!r}. Choose from {choices}.")


def build(registry: Registry[Callable[..., Part]], text: str) -> Part:
    """Build a part from `NAME`, or from `NAME:SETTING` if its builder takes a setting."""
    name, _, setting = text.lower().partition(":")
    try:
        return registry[name](setting) if setting else registry[name]()
    except TypeError:
        raise UsageError(f"The {registry.kind} {name} cannot be written as {text!r}.") from None
