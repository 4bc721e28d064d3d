"""OpenCV is imported late, and its threads are limited only where it is gammacert's alone."""

import subprocess
import sys

import pytest

from gammacert.errors import UsageError
from gammacert.opencv import opencv


@pytest.mark.parametrize(("before", "threads"), [("", 1), ("import cv2; cv2.setNumThreads(3)", 3)])
def test_opencv_gets_one_thread_unless_the_program_had_it_first(before, threads):
    code = f"{before}\nfrom gammacert.opencv import opencv\nprint(opencv().getNumThreads())"
    assert int(subprocess.check_output([sys.executable, "-c", code])) == threads


def test_a_broken_opencv_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(UsageError, match="uninstall every opencv"):
        opencv.__wrapped__()
