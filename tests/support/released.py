"""Access to the files that release 0.1 stored, and to the commands through their entry points."""

import io
import json
import logging
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pkgutil import resolve_name
from unittest import mock

import pytest

from tests.support.environment import ROOT

RELEASE_DIRECTORY = ROOT / "tests/stored/release-0.1"
PROBE_DIRECTORY = RELEASE_DIRECTORY / "probes"
ENTRY_POINTS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["scripts"]


def read_released_json(name):
    return json.loads((RELEASE_DIRECTORY / name).read_text(encoding="utf-8"))


def copy_data_directory(name, parent_directory):
    """Return a copy of a stored data directory. Opening the original would migrate it."""
    return shutil.copytree(RELEASE_DIRECTORY / name, parent_directory / name)


def run_in_process(*arguments, name="crossvein", exit_code=0):
    """Call the console script `name` in this process, and assert its `exit_code` unless that is None."""
    argv, stdout, stderr = [name, *map(str, arguments)], io.StringIO(), io.StringIO()
    with ExitStack() as stack, redirect_stdout(stdout), redirect_stderr(stderr):
        stack.enter_context(mock.patch.object(sys, "argv", argv))
        # The entry point configures logging, which must not affect later tests.
        for logger in map(logging.getLogger, ("", "agent", "harness")):
            stack.enter_context(mock.patch.object(logger, "handlers", logger.handlers.copy()))
            stack.callback(logger.setLevel, logger.level)
        with pytest.raises(SystemExit) as exit_info:
            resolve_name(ENTRY_POINTS[name])()
    result = subprocess.CompletedProcess(
        argv, exit_info.value.code or 0, stdout.getvalue(), stderr.getvalue()
    )
    assert exit_code in (None, result.returncode), result
    return result


def run_json_command(*arguments, **options):
    """Run a command with `--json`, and return the value of each output line."""
    output = run_in_process(*arguments, "--json", **options).stdout
    return [json.loads(line) for line in output.splitlines()]


def select_released_fields(actual, expected):
    """Return `actual` rows reduced to the keys of the `expected` rows, so that added fields pass."""
    return [{key: row[key] for key in expected[0]} for row in actual]
