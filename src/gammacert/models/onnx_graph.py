"""Read what an ONNX file's graph tells without being run."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gammacert.errors import UsageError
from gammacert.extras import require
from gammacert.models.outputs import BOX_PARTS

if TYPE_CHECKING:
    from onnx import ModelProto

_QUANTISING = re.compile(r"[Qq]uant|Integer|NBits|Bnb4|^Q[A-Z]")
_RESHAPING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_RESHAPING |= {"QuantizeLinear", "DequantizeLinear"}
# What exporters put between a vector's norm and the division by it.
_AROUND_A_NORM = _RESHAPING | {"Expand", "Clip", "Max", "Add", "Reciprocal"}
_NAMED_SCORES = re.compile("logit|prob|score|class|label|softmax")
_NAMED_TASKS = {
    "detection": re.compile(r"boxes|bbox|detections|^dets$"),
    # The prototypes and coefficients of an instance segmenter's raw head are no masks yet.
    "segmentation": re.compile(r"^(?!.*(proto|coef|attention|feat)).*(mask|segment)"),
    "embedding": re.compile(r"embed|feature|^feats?$|^embs?$|hidden_state|pooler_output"),
}
_BOX_NAMES = ("box", "score|conf", "label|class")


def read_graph(path: Path) -> "ModelProto":
    """Read the file, without any weights that lie in other files."""
    return require("onnx", "onnx").load(path, format="protobuf", load_external_data=False)


def _parts(message: Any, kind: str) -> Iterator[Any]:
    """Yield every message of this kind, also from subgraphs, functions and nodes' attributes."""
    if message.DESCRIPTOR.name == kind:
        yield message
    # Listing a tensor's fields would copy its weights.
    for field, value in message.ListFields() if message.DESCRIPTOR.name != "TensorProto" else ():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(part, kind)


def external_files(model: "ModelProto") -> list[str]:
    """List the files that hold a model's weights, relative to its folder."""
    names = {
        entry.value
        for tensor in _parts(model, "TensorProto")
        if tensor.data_location == tensor.EXTERNAL
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for name in names:
        if Path(name).anchor or ".." in Path(name).parts:
            raise UsageError(f"The ONNX weights {name} lie outside its folder. Save it again.")
    return sorted(names)


def has_quantised_nodes(model: "ModelProto") -> bool:
    return any(_QUANTISING.search(node.op_type) for node in _parts(model, "NodeProto"))


def _task_of_name(name: str) -> str | None:
    tasks = (task for task, pattern in _NAMED_TASKS.items() if pattern.search(name.lower()))
    return None if _NAMED_SCORES.search(name.lower()) else next(tasks, None)


def task_of_names(outputs: list[str]) -> str | None:
    """Recognise the task of a model whose outputs, by their names, include no class scores."""
    tasks = [_task_of_name(name) for name in outputs]
    if "detection" in tasks:
        return "detection"
    return tasks[0] if all(tasks) else None


def box_outputs(outputs: list[str]) -> dict[str, str] | None:
    """Find the outputs that are a detector's boxes, scores and labels, if the names are clear."""
    found = [[name for name in outputs if re.search(words, name.lower())] for words in _BOX_NAMES]
    names = [matches[0] for matches in found if len(matches) == 1]
    return dict(zip(BOX_PARTS, names, strict=True)) if len(set(names)) == len(found) else None


def task_of(model: "ModelProto", output: str, shape: list[int | None]) -> str | None:
    """Return the task of this output, if it can be recognised as other than class scores.

    A shape alone never decides that: a detector's raw head has the shape of a segmenter's scores.
    """
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}

    def maker(name: str, skipping: set[str]) -> Any:
        node = makers.get(name)
        while node is not None and node.op_type in skipping:
            node = makers.get(node.input[0])
        return node

    def is_norm(name: str) -> bool:
        node = maker(name, _AROUND_A_NORM)
        if node is not None and node.op_type in ("Sqrt", "Pow"):
            node = maker(node.input[0], _AROUND_A_NORM)
            return node is not None and node.op_type in ("ReduceSum", "ReduceSumSquare")
        return node is not None and node.op_type == "ReduceL2"

    last = maker(output, _RESHAPING)
    operator = None if last is None else last.op_type
    finds_boxes = any(node.op_type == "NonMaxSuppression" for node in _parts(model, "NodeProto"))
    named = task_of_names([one.name for one in graph.output]) if len(graph.output) > 1 else None
    # A detector's scores or labels, one for each box, have the same shape as class scores.
    if finds_boxes or named == "detection":
        return "detection"
    long_sides = [side for side in shape[1:] if side != 1]
    if named or len(long_sides) > 1:
        return _task_of_name(output)
    if operator in ("Softmax", "LogSoftmax", "ArgMax"):
        return None
    if operator == "LpNormalization" or (operator in ("Div", "Mul") and is_norm(last.input[1])):
        return "embedding"
    if operator == "Sigmoid" and any(long_sides):
        return _task_of_name(output) or "multi-label"
    return _task_of_name(output) if long_sides else None
