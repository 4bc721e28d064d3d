"""OpenCV, which is imported only when a resize or a change needs it."""

import importlib
import sys
from functools import cache
from typing import Any

from gammacert.errors import UsageError, describe


@cache
def opencv() -> Any:
    """Return the module `cv2`, from whichever of OpenCV's packages is installed.

    Copies are already made on every core, so OpenCV gets no threads of its own. A program that
    imported it first may run its model in it, and keeps its own setting.
    """
    is_the_users = "cv2" in sys.modules
    try:
        cv2 = importlib.import_module("cv2")
        if not is_the_users:
            cv2.setNumThreads(1)
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"OpenCV cannot be imported ({describe(error)}). Its packages overwrite each other's "
            "files, so uninstall every opencv-* package, and install either "
            "opencv-python-headless or opencv-python again."
        ) from error
    return cv2
