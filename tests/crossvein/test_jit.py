import os
import subprocess
import sys

import pytest

KERNEL_SOURCE = """
import logging, sys
import numpy as np
from crossvein.jit import compile_kernel

@compile_kernel()
def find_max(values):
    return values.argmax()

@compile_kernel()
def repeat_max_index(values):
    return np.full(2, find_max(values))

logging.basicConfig(level=logging.INFO)
print(*repeat_max_index(np.array([1.0, 5.0, 2.0])), "numba.np.arraymath" in sys.modules)
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Runs a kernel whose `__pycache__` and home directory cannot be created, even by root."""
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE)
    (tmp_path / "__pycache__").touch()

    def run(**variables):
        home = str(tmp_path / "__pycache__" / "home")
        environment = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": "", "TMPDIR": str(tmp_path)}
        return subprocess.run(
            [sys.executable, tmp_path / "kernel.py"],
            env=os.environ | environment | variables,
            capture_output=True,
            text=True,
            check=True,
        )

    return run


def test_a_read_only_installation_without_a_home_compiles_once(run_kernel):
    first, second = run_kernel(), run_kernel()
    assert (first.stdout, first.stderr.count("compiling")) == ("1 1 True\n", 1)
    assert (second.stdout, second.stderr) == ("1 1 False\n", "")


def test_a_temporary_directory_that_others_can_write_is_not_used(run_kernel, tmp_path):
    directory = tmp_path / f"crossvein-numba-{os.getuid()}"
    directory.mkdir()
    directory.chmod(0o777)
    assert run_kernel().stdout.startswith("1 1")
    assert not any(directory.iterdir())


def test_numba_cache_dir_takes_precedence(run_kernel, tmp_path):
    run_kernel(NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert {path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.nbc")} == {"cache"}


def test_a_change_in_an_imported_module_invalidates_the_cache(run_kernel, tmp_path):
    source = KERNEL_SOURCE.replace("np.full(2,", "np.full(COUNT,")
    (tmp_path / "kernel.py").write_text(f"from constants import COUNT{source}")
    for count in (2, 3):
        (tmp_path / "constants.py").write_text(f"COUNT = {count}")
        assert run_kernel().stdout.split()[:-1] == ["1"] * count
