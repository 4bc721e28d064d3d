"""Optional dependencies."""

import importlib
from types import ModuleType

from gammacert.errors import UsageError


def require(module: str, extra: str) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs {error.name}, which is not installed. "
            f'In the gammacert folder, run: pip install ".[{extra}]"'
        ) from error
