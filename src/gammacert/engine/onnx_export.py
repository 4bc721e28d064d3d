"""Convert a torch module to ONNX, so that ONNX Runtime can run it."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import torch


def exported(module: torch.nn.Module, example: torch.Tensor) -> bytes:
    """Export a module for batches of any number of rows like the two or more in `example`.

    The module must be in eval mode. This prints nothing, and raises if the module cannot be
    exported, as when it branches on its input's values.
    """
    with _silence():
        # Given a module, the ONNX exporter would try laxer ways to capture it when this one fails.
        rows = {0: torch.export.Dim.DYNAMIC}
        program = torch.export.export(module, (example,), dynamic_shapes=(rows,))
        # Without its optimiser, ONNX Runtime cannot fold batch norm, and runs at half the speed.
        converted = torch.onnx.export(program, optimize=True, verbose=False)
    assert converted is not None
    return converted.model_proto.SerializeToString()


@contextmanager
def _silence() -> Iterator[None]:
    """Hide the exporter's warnings and logs, and the whole graph that it prints when it fails."""
    disabled, sink = logging.root.manager.disable, io.StringIO()
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sink), redirect_stderr(sink):
            yield
    finally:
        logging.disable(disabled)
