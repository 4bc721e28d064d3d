"""Groups of inputs that are not independent of each other, such as one patient's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from gammacert.errors import UsageError

Value = TypeVar("Value")

# How spreadsheets, R, pandas and Python write a value that is not there.
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]00?$")

_ID = "(id|ids|uid|uuid|instanceuid|no|nr|num|number|name|code|key|idx|index|hash)"
_PEOPLE = "patient|speaker|subject|participant|person|individual|client|user|donor|writer|signer"
_OCCASIONS = "study|case|exam|visit|accession|series|lesion|slide|session|scene|recording|group"
GROUP_NAMES = (
    re.compile(f"({_PEOPLE}|spk|subj|mrn)s?|(.*({_PEOPLE})|spk|subj|sub|pat|pt){_ID}|pid"),
    re.compile(f"({_OCCASIONS})s?|.*({_OCCASIONS}|video|scan){_ID}"),
)
"""These match columns of groups, as `plain` names them. People come first, as the larger groups."""


def as_groups(values: Iterable[Any], source: str) -> list[str]:
    """Return the group of each input, and refuse an input that has none."""
    groups = _spelled_alike(values)
    for place, group in enumerate(groups, 1):
        if group.casefold() in MISSING:
            raise UsageError(
                f"Input {place} of {len(groups)} has no group in {source}: it has {group!r}. "
                "Give it one text or number, or remove it."
            )
    return groups


def as_subgroups(columns: Mapping[str, Iterable[Any]]) -> list[dict[str, str]]:
    """Return each input's value in each of these columns. A missing one is "unknown"."""
    texts = [
        ["unknown" if text.casefold() in MISSING else text for text in _spelled_alike(values)]
        for values in columns.values()
    ]
    if len(set(map(len, texts))) > 1 or not all(texts):
        raise UsageError("Give each name in `--by` one value for each input.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*texts, strict=True)]


def has_repeats(values: Iterable[Any]) -> bool:
    """Whether two of the values name the same group. Nothing after the second is read."""
    seen = set()
    for key in map(_key, map(_text, values)):
        if key in seen and key.casefold() not in MISSING:
            return True
        seen.add(key)
    return False


def by_id(values: Sequence[Value], ids: Sequence[int | str], what: str) -> dict[str, Value]:
    if len(values) != len(ids):
        raise UsageError(
            f"There are {len(ids)} inputs but {len(values)} {what}. Give one for each."
        )
    return dict(zip(map(str, ids), values, strict=True))


def _spelled_alike(values: Iterable[Any]) -> list[str]:
    """Return each value as text. 7, "7" and "7.0" are one, spelled as the first of them is.

    Other texts are ids and not numbers, so 007 differs from 7, and 1.10 from 1.1.
    """
    spellings: dict[str, str] = {}
    return [spellings.setdefault(_key(text), text) for text in map(_text, values)]


def _key(text: str) -> str:
    return _ZERO_DECIMALS.sub("", text) if text.count(".") < 2 else text


def _text(value: Any) -> str:
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return "" if is_several else str(value).strip()
