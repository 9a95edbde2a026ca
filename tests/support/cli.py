"""Runs the installed commands."""

import json
import subprocess

from tests.support.environment import BIN


def run_cli(*args, name="crossvein"):
    return subprocess.run([BIN / name, *map(str, args)], capture_output=True, text=True, timeout=110)


def run_harness(*args):
    return run_cli(*args, name="crossvein-harness")


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
