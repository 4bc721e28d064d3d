"""Options from a TOML file, so that the conditions of a test can live in a repository."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gammacert.errors import UsageError
from gammacert.options import OPTIONS, Option, options_of

_RIVALS = [({"vary"}, {"range", "transform", "per_channel"}), ({"limit"}, {"sample"})]
"""Options that exclude each other. One that is given directly displaces its rivals in the file."""


def with_config(command: str, given: dict[str, Any]) -> dict[str, Any]:
    """Add the options of the file that `config` names to those that were given, which win."""
    if (path := given.get("config")) is None:
        return given
    try:
        listed = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read: {error.strerror}. Give `--config` the path of a TOML file."
        ) from error
    except ValueError as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}. Correct it.") from error
    stored = {key.lower().replace("-", "_"): value for key, value in listed.items()}
    options = options_of(command)
    known = options.keys() - {"config"}
    for key in sorted(stored.keys() - known):
        nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
        cause = f"{command} does not take" if key in OPTIONS else "is no option"
        hint = "Remove it" if key in OPTIONS else f"The nearest is {nearest}"
        raise UsageError(f"{path} has the key {key}, which {cause}. {hint}.")
    for key in (key for key, value in stored.items() if not _has_its_type(options[key], value)):
        raise UsageError(
            f"In {path}, {key} cannot be {stored[key]!r}. {options[key].help_for(command)}"
        )
    for one, other in (pair for rivals in _RIVALS for pair in (rivals, rivals[::-1])):
        if one & given.keys():
            stored = {key: value for key, value in stored.items() if key not in other}
    return stored | given


def _has_its_type(option: Option, value: object) -> bool:
    """Catch what only a file can get wrong. The values themselves are checked as any others are."""
    if isinstance(value, bool):
        # As a number, `require = false` would be a gate that always passes.
        return option.kind in (bool, bool | None)
    if option.typed_as is None or isinstance(value, str):
        return True
    kind: Any = list | dict if option.kind is object else option.kind
    try:
        TypeAdapter(kind).validate_python(value)
    except ValidationError:
        return False
    return True
