"""Rules about the source itself, which keep each kind of knowledge in one place."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import gammacert
from gammacert.runs.verbs import VERBS

ROOT = Path(gammacert.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}
KINDS = {"Sound", "Image", "Video", "Volume"}
KINDS |= {"Gamma", "Linear", "Rescale", "CustomTransform", "Pointwise"}
FLAGS = {"is_clip", "sound", "volume", "by_slice", "frames_averaged", "takes_clips"}


def places(is_found, allowed):
    """List where such a node occurs, outside the files and folders that are allowed it."""
    return [
        f"{path}:{node.lineno}"
        for path, tree in TREES.items()
        if not path.as_posix().startswith(allowed)
        for node in ast.walk(tree)
        if is_found(node)
    ]


def test_only_the_readers_and_the_pipeline_ask_what_kind_of_input_or_transformation_they_have():
    def asks(node):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
            names = (one.id for one in ast.walk(node.args[1]) if isinstance(one, ast.Name))
            return not KINDS.isdisjoint(names)
        return isinstance(node, ast.Attribute) and node.attr in FLAGS

    assert not places(asks, ("data/", "pipeline/"))


def test_only_the_table_of_verbs_compares_a_verbs_name():
    def compares(node):
        if not isinstance(node, ast.Compare | ast.MatchValue):
            return False
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node.value]
        listed = (one for side in sides for one in getattr(side, "elts", [side]))
        return any(isinstance(one, ast.Constant) and one.value in VERBS for one in listed)

    assert not places(compares, "runs/verbs.py")


def module_name(path):
    return ".".join(["gammacert", *path.with_suffix("").parts]).removesuffix(".__init__")


def imported_by(tree, modules):
    """Yield each module that is imported anywhere, also in a function or only for its types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (one.name for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "A relative import would escape this test."
            names = (f"{node.module}.{one.name}" for one in node.names)
            yield from (name if name in modules else node.module for name in names)


def test_no_module_imports_itself_through_others():
    trees = {module_name(path): tree for path, tree in TREES.items()}
    del trees["gammacert"]  # It loads its public names lazily.
    imports = {name: set(imported_by(tree, trees)) for name, tree in trees.items()}
    assert "gammacert.pipeline.pipeline" in imports["gammacert.engine.renderer"]
    TopologicalSorter(imports).prepare()  # It raises an error that lists any cycle.
