"""Options from a TOML file, so that the conditions of a test can live in a repository."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from gammacert.errors import UsageError
from gammacert.options import OPTIONS, options_of

_RIVALS = [({"vary"}, {"range", "transform", "per_channel"}), ({"limit"}, {"sample"})]
"""Options that exclude each other. One that is given directly displaces its rivals in the file."""


def with_config(command: str, given: dict[str, Any]) -> dict[str, Any]:
    """Add the options of the file that `config` names to those that were given, which win."""
    if (path := given.get("config")) is None:
        return given
    try:
        listed = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 TOML: {error}") from error
    stored = {key.lower().replace("-", "_"): value for key, value in listed.items()}
    known = options_of(command).keys() - {"config"}
    for key in sorted(stored.keys() - known):
        nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
        cause = f"{command} does not take it" if key in OPTIONS else f"the nearest is {nearest}"
        raise UsageError(f"{path} has the key {key}, but {cause}. Correct it, or remove it.")
    for one, other in (pair for rivals in _RIVALS for pair in (rivals, rivals[::-1])):
        if one & given.keys():
            stored = {key: value for key, value in stored.items() if key not in other}
    return stored | given
