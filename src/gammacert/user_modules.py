"""The user's own Python modules: those outside the standard library and site-packages."""

import ast
import importlib
import importlib.util
import py_compile
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path

import psutil

_NOT_OWN = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent)
# File systems and the process table round their times, by up to this many seconds.
_CLOCK_SLACK = 2


def is_own(file: str | None) -> bool:
    if not isinstance(file, str) or not file.endswith(".py"):
        return False
    path = Path(file).resolve()
    installed = {"site-packages", "dist-packages"} & {*path.parts, *Path(file).parts}
    return not installed and not any(map(path.is_relative_to, _NOT_OWN)) and path.is_file()


def reached_from(names: Iterable[str]) -> dict[str, Path]:
    """Return the own modules among these, their packages, and all that they import in turn.

    Imports are read from the source, so those inside functions count, and so do those of modules
    that were imported long ago.
    """
    importlib.invalidate_caches()
    files: dict[str, Path] = {}
    waiting, seen = list(names), set()
    while waiting:
        if (name := waiting.pop()) in seen or not name:
            continue
        seen.add(name)
        package = name.rpartition(".")[0]
        waiting.append(package)
        spec = _locate(name)
        if spec is not None and spec.origin is not None and is_own(spec.origin):
            files[name] = Path(spec.origin)
            is_package = spec.submodule_search_locations is not None
            waiting += imported_by(files[name], name if is_package else package)
    return files


def _locate(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this runs no package and ignores `sys.modules`."""
    top, *rest = name.split(".")
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None)
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def imported_by(file: Path, package: str = "") -> Iterator[str]:
    """Give every name that may be a module which this file imports."""
    # A file that does not compile, or a relative import without a package, fails when it is run.
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Import():
                    yield from (alias.name for alias in node.names)
                case ast.ImportFrom():
                    with suppress(ImportError):
                        relative = "." * node.level + (node.module or "")
                        base = importlib.util.resolve_name(relative, package)
                        yield from (f"{base}.{alias.name}" for alias in node.names)
                case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                    if ast.unparse(node.func).endswith(("import_module", "__import__")):
                        yield name


def forget_if_stale(files: dict[str, Path]) -> bool:
    """Make the next import of these modules run what their files hold. True if it would not have.

    Modules that are up to date stay, since running one twice can break a registry that it fills.
    """
    stale = [_renew_stale_bytecode(name, file) for name, file in files.items()]
    started = psutil.Process().create_time() - _CLOCK_SLACK
    cached = {
        name: Path(origin)
        for name in files
        if is_own(origin := getattr(sys.modules.get(name), "__file__", ""))
    }
    for name, origin in cached.items():
        changed = max(origin.stat().st_mtime, origin.stat().st_ctime)
        stale.append(changed > started or not origin.samefile(files[name]))
    if not any(stale):
        return False
    # All of them, since each may hold names that it took from the stale one.
    for name in cached:
        package, _, attribute = name.rpartition(".")
        module = sys.modules.pop(name)
        if getattr(sys.modules.get(package), attribute, None) is module:
            delattr(sys.modules[package], attribute)
    return True


def _renew_stale_bytecode(name: str, file: Path) -> bool:
    """Compile a module again if its cached bytecode missed an edit, and say whether it did.

    Python trusts the cache after an edit of the same size within the same second. Workers import
    the module for themselves, so it is not enough to bypass the cache in this process.
    """
    loader = SourceFileLoader(name, str(file))
    with suppress(SyntaxError):
        if loader.get_code(name) != loader.source_to_code(file.read_bytes(), str(file)):
            by_hash = py_compile.PycInvalidationMode.CHECKED_HASH
            py_compile.compile(str(file), doraise=True, invalidation_mode=by_hash)
            return True
    return False
