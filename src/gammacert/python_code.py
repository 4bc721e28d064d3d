"""`FILE.py:NAME` and `package.module:NAME`."""

import hashlib
import importlib
import inspect
import sys
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from gammacert.errors import UsageError, describe

USER_MODULES = "gammacert_user_"
"""The names of the modules that are made of users' files start with this."""


def load_object(spec: str) -> tuple[Any, str]:
    """What NAME is, or returns if it takes no arguments; and a digest of the code's file."""
    location, _, name = spec.rpartition(":")
    try:
        module = _import(location)
        if not hasattr(module, name):
            raise UsageError(f"{location} defines no {name!r}. Name a function that it defines.")
        found = getattr(module, name)
        if _takes_no_arguments(found):
            found = found()
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Running {spec} failed ({describe(error)}). Fix that first.") from error
    code = Path(module.__file__).read_bytes() if module.__file__ else b""
    return found, hashlib.sha256(code + name.encode()).hexdigest()


def _import(location: str) -> ModuleType:
    is_file = location.lower().endswith(".py")
    # As when Python runs a script or `-m`, the modules beside it can be imported.
    folder = str(Path(location).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    if not is_file:
        return importlib.import_module(location)
    module = ModuleType(USER_MODULES + Path(location).stem)
    module.__file__ = location
    sys.modules[module.__name__] = module
    # Compiled afresh: cached bytecode can miss an edit made within the same second.
    exec(compile(Path(location).read_bytes(), location, "exec"), module.__dict__)
    return module


def _takes_no_arguments(found: Any) -> bool:
    if not (inspect.isroutine(found) or inspect.isclass(found) or isinstance(found, partial)):
        return False
    try:
        inspect.signature(found).bind()
    except TypeError:
        return False
    return True


def is_users_own(name: str) -> bool:
    """Whether a transformation's or a distribution's name stands for a user's code."""
    return ".py:" in name.lower() or name.startswith("custom:")
