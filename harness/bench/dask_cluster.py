"""Runs a Dask scheduler and worker processes on loopback, for benchmarks and tests."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

_START_TIMEOUT_S = 90


@contextlib.contextmanager
def run_dask_cluster(
    directory: Path, worker_count: int, extra_environment: Mapping[str, str] | None = None
) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """Yield the scheduler's address and the single-threaded workers, which are not restarted if they die."""
    scheduler_file = directory / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:

        def start_process(role: str, *arguments: str) -> subprocess.Popen[bytes]:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, *arguments]
            environment = {
                **os.environ,
                "DASK_TEMPORARY_DIRECTORY": str(directory),
                **(extra_environment or {}),
            }
            process = stack.enter_context(
                subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment)
            )
            stack.callback(process.kill)
            return process

        scheduler = start_process("scheduler", "--port", "0", "--scheduler-file", str(scheduler_file))
        address = _read_scheduler_address(scheduler, scheduler_file)
        yield (
            address,
            [start_process("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(worker_count)],
        )


def _read_scheduler_address(scheduler: subprocess.Popen[bytes], scheduler_file: Path) -> str:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while scheduler.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            return str(json.loads(scheduler_file.read_bytes())["address"])
        time.sleep(0.05)
    raise RuntimeError(f"the Dask scheduler did not write {scheduler_file}")
