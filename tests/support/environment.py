"""Paths, and the programs and data that a test may need."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def require_available(available, description):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")
    return available


def find_program(name):
    return require_available(shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"), name)


def get_real_data_directory():
    directory = ROOT.parent / "shared" / "data"
    require_available(directory.is_dir(), "the real images in ../shared/data")
    return directory
