"""Start a private Ray on this machine, or join a cluster."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

from gammacert.errors import UsageError, describe
from gammacert.extras import require


@contextmanager
def kept_local() -> Iterator[Any]:
    """A Ray that starts in here listens on loopback only, and contacts nobody."""
    ray = require("ray", "ray")
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with statistics and the dashboard off, that server asks clouds' metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield ray


@contextmanager
def ray_session(address: str | None, workers: int | None, gpu: int | None = None) -> Iterator[Any]:
    """Connect to Ray. A connection that the caller's program already has is used as it is.

    With `gpu`, workers see only the GPU that has this index here.
    """
    ray = require("ray", "ray")
    if gpu is not None and (address or ray.is_initialized()):
        raise UsageError(
            f"A Ray that is already running chooses each worker's GPU, so it cannot be held to "
            f"cuda:{gpu}. Give `--device cuda`, or leave that out."
        )
    with ExitStack() as stack:
        if not ray.is_initialized():
            options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            if address is None:
                stack.enter_context(kept_local())
                # Workers can then import whatever this program can.
                path = os.pathsep.join(map(os.path.abspath, sys.path))
                stack.enter_context(patch.dict(os.environ, PYTHONPATH=path))
                if gpu is not None:
                    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
                    name = visible.split(",")[gpu] if visible else str(gpu)
                    stack.enter_context(patch.dict(os.environ, CUDA_VISIBLE_DEVICES=name))
                cores = max(torch.get_num_threads(), workers or 1)
                options |= {"include_dashboard": False, "num_cpus": cores}
            stack.callback(ray.shutdown)
            try:
                _knock(address)
                ray.init(address or "local", **options)
            except Exception as error:  # Ray has many kinds of error.
                raise UsageError(
                    f"Ray cannot be {'reached' if address else 'started'} ({describe(error)}). "
                    "Check that any `--ray` is the head node's HOST:PORT, or run without workers."
                ) from error
        yield ray


def _knock(address: str | None) -> None:
    """Fail quickly if nothing listens at the address, which Ray itself would try for minutes."""
    if address is not None:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if parts.port is not None:
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
