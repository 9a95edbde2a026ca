"""Prepares gpiozero's pin backend."""

import contextlib
import importlib
import sys
import tempfile
from importlib.util import find_spec


def load_pin_backend() -> None:
    """Import lgpio, if it is installed, from a temporary working directory.

    Its import creates a FIFO in the working directory and fails if that is not writable. Call this during
    start-up, before other threads use relative paths.
    """
    if "lgpio" not in sys.modules and find_spec("lgpio"):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            importlib.import_module("lgpio")
