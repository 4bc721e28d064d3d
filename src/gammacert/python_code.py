"""Name, load and digest a user's code: `FILE.py:NAME`, `package.module:NAME` or an object."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gammacert.errors import UsageError, describe
from gammacert.user_modules import forget_if_stale, imported_by, is_own, reached_from

USER_MODULES = "gammacert_user_"
"""The names of the modules that are made of users' files start with this."""

_IMPORTED_WHILE_LOADING: dict[str, set[str]] = {}
"""Each spec imported these own modules, which its source may not name."""


@dataclass(frozen=True)
class UserCode:
    """A model, a task, a transformation, a storage or a distribution that the user wrote."""

    value: Any
    name: str
    file_digest: str = ""
    """It covers the file and NAME. An object that was given in Python has none."""
    imports_digest: str = ""
    """It covers the user's own modules that the file imports, if there are any."""

    def fingerprint(self) -> str:
        """Return what changes whenever the code does."""
        return self.file_digest + self.imports_digest or function_digest(self.value)

    def source(self) -> str:
        with suppress(OSError, TypeError):
            return inspect.getsource(self.value)
        return ""


def is_code(given: object) -> bool:
    """Whether an option's value is a function or `FILE.py:NAME`, and not one of our names."""
    return callable(given) or ".py:" in str(given).lower()


def is_users_own(name: str) -> bool:
    """Whether a stored name stands for a user's code."""
    return is_code(name) or name.startswith("custom:")


def name_of(given: object) -> str:
    """Return the name under which a run stores an object that was given in Python."""
    return f"custom:{getattr(given, '__name__', type(given).__name__)}"


def load_code(given: object) -> UserCode:
    """Take an object as it is. Of a spec, take NAME, or its result if it needs no arguments."""
    if callable(given):
        return UserCode(given, name_of(given))
    spec = str(given)
    location, _, name = spec.rpartition(":")
    try:
        _put_on_path(location)
        known = _own_modules(spec)
        forget_if_stale(known)
        before = set(sys.modules)
        module, found = _run(location, name)
        _IMPORTED_WHILE_LOADING.setdefault(_key(spec), set()).update(
            key
            for key in set(sys.modules) - before
            if is_own(inspect.getattr_static(sys.modules[key], "__file__", None))
        )
        # Running it can reveal more modules, such as by adding to sys.path.
        if (now := _own_modules(spec)) != known and forget_if_stale(now):
            module, found = _run(location, name)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Running {spec} failed ({describe(error)}). Fix that first.") from error
    code = Path(module.__file__).read_bytes() if module.__file__ else b""
    digest = hashlib.sha256(code + name.encode()).hexdigest()
    return UserCode(found, spec, digest, _imports_digest(spec))


def _imports_digest(spec: str) -> str:
    files = _own_modules(spec)
    files.pop(spec.rpartition(":")[0], None)
    digest = hashlib.sha256()
    for name, file in sorted(files.items()):
        digest.update(name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest() if files else ""


def _is_file(location: str) -> bool:
    return location.lower().endswith(".py")


def _key(spec: str) -> str:
    return str(Path(spec).resolve())


def _own_modules(spec: str) -> dict[str, Path]:
    location = spec.rpartition(":")[0]
    named = imported_by(Path(location)) if _is_file(location) else [location]
    return reached_from([*named, *_IMPORTED_WHILE_LOADING.get(_key(spec), ())])


def _put_on_path(location: str) -> None:
    """As when Python runs a script or `-m`, the modules beside it are found first."""
    folder = str(Path(location).resolve().parent if _is_file(location) else Path.cwd())
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]


def _run(location: str, name: str) -> tuple[ModuleType, Any]:
    module = _run_file(location) if _is_file(location) else importlib.import_module(location)
    if not hasattr(module, name):
        raise UsageError(f"{location} defines no {name!r}. Name a function that it defines.")
    found = getattr(module, name)
    return module, found() if _takes_no_arguments(found) else found


def _run_file(location: str) -> ModuleType:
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


def function_digest(function: Any) -> str:
    """Digest a function's code, and the values and the user's other functions that it uses."""
    return hashlib.sha256(repr(_contents(function, set())).encode()).hexdigest()


def _contents(value: Any, seen: set[int]) -> Any:
    """What is not understood counts by its `repr`, which often differs in every process."""
    if isinstance(value, Mapping):
        return [(key, _contents(one, seen)) for key, one in value.items()]
    if isinstance(value, list | tuple):
        return [_contents(one, seen) for one in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, partial):
        return _contents([value.func, value.args, value.keywords], seen)
    if inspect.ismethod(value):
        return _contents([value.__func__, value.__self__], seen)
    if inspect.iscode(value):
        return value.co_code, value.co_names, _contents(value.co_consts, seen)
    if inspect.ismodule(value) or inspect.isclass(value):
        return value.__name__
    if hasattr(value, "tolist"):
        return value.tolist()
    if id(value) in seen or not (callable(value) and hasattr(value, "__dict__")):
        return None if id(value) in seen else value
    seen.add(id(value))
    if not inspect.isfunction(value):
        return _contents([vars(value), type(value).__call__], seen)
    if "site-packages" in value.__code__.co_filename:
        return value.__qualname__
    names = sorted(_names_in(value.__code__) & value.__globals__.keys())
    held = [cell.cell_contents for cell in value.__closure__ or ()]
    defaults = [value.__defaults__, value.__kwdefaults__]
    return _contents([value.__code__, defaults, held, [value.__globals__[n] for n in names]], seen)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(one) for one in code.co_consts if inspect.iscode(one))
    return set(code.co_names).union(*inner)
