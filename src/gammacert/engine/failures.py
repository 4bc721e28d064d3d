"""Tell a failure of the machine or the network from one that an input causes."""

import socket
import traceback
from collections.abc import Iterator
from urllib.error import URLError

import torch

from gammacert.errors import InputError, StoppedError, describe

_DEVICE_FAILURES = ("cuda error", "cuda failure", "cudnn error", "cudnn failure", "cublas_status")
_HTTP_TRY_LATER = (408, 429, 502, 503, 504)


def is_out_of_memory(error: BaseException) -> bool:
    # On the CPU, torch and ONNX Runtime have no error type of their own for this.
    return any(
        isinstance(one, MemoryError | torch.OutOfMemoryError)
        or any(text in str(one) for text in ("allocate memory", "out of memory"))
        for one in _with_causes(error)
    )


def is_device_failure(error: BaseException) -> bool:
    """Whether memory ran out or a GPU's library gave up, which a smaller batch may cure."""
    said = " ".join(str(one).lower() for one in _with_causes(error))
    return is_out_of_memory(error) or any(text in said for text in _DEVICE_FAILURES)


def release(error: BaseException) -> None:
    """Free the local variables that a traceback keeps alive, such as a batch's activations."""
    for one in _with_causes(error):
        traceback.clear_frames(one.__traceback__)


def stop_if_transient(error: Exception) -> None:
    """Raise `StoppedError` for a failure that says nothing about the input or the model."""
    if isinstance(error, StoppedError):
        raise error
    if is_device_failure(error):
        what = "Memory ran out" if is_out_of_memory(error) else "The GPU failed"
        raise StoppedError(
            f"{what} ({describe(error)}). Give a smaller `--batch-size`, down to 1, or choose "
            "another device, such as with `--device cpu`."
        ) from error
    if _is_connection_failure(error):
        raise StoppedError(f"The model's connection failed ({describe(error)}).") from error


def as_input_error(error: Exception) -> InputError:
    """Return the cause for an input's record, unless the failure is one that stops the run."""
    stop_if_transient(error)
    return (
        error
        if isinstance(error, InputError)
        else InputError(f"The model failed ({describe(error)}).")
    )


def _is_connection_failure(error: BaseException) -> bool:
    for one in _with_causes(error):
        response = getattr(one, "response", one)
        if isinstance(status := getattr(response, "status_code", getattr(one, "code", None)), int):
            return status in _HTTP_TRY_LATER
        if isinstance(one, ConnectionError | TimeoutError | URLError | socket.gaierror):
            return True
    return False


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and those behind it, since libraries wrap errors in types of their own."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
