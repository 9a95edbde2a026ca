"""Benchmarks of the commands, each as a whole process."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from agent.messages.decision import format_timestamp
from harness.bench.fixture import ENROLLED_NAME, BenchmarkFixture
from harness.bench.timing import Measurement, Timings, measure_ms
from harness.datasets.loader import load_dataset

# In order: later commands use what earlier ones wrote.
_COMMANDS = {
    "--help": "crossvein --help",
    "compare": "crossvein compare {mated} {impostor}",
    "identify": "crossvein identify {mated} --data {data}",
    "verify": "crossvein verify {person} {mated} --data {data}",
    "run --replay --once": "crossvein run --replay {images} --once --data {data}",
    "enroll": "crossvein enroll new {impostor} --data {data}",
    "people list": "crossvein people list --data {data}",
    "people show": "crossvein people show {person} --data {data}",
    "people rename": "crossvein people rename new renamed --data {data}",
    "people suspend": "crossvein people suspend renamed --data {data}",
    "people export": "crossvein people export {person} --out {directory}/person.zip --data {data}",
    "people remove": "crossvein people remove renamed --data {data}",
    "schedule set": "crossvein schedule set staff {hours} --data {data}",
    "audit": "crossvein audit --data {data}",
    "audit --person": "crossvein audit --person {person} --data {data}",
    "audit --since": "crossvein audit --since {today} --data {data}",
    "check": "crossvein check --data {data}",
    "backup": "crossvein backup {directory}/backup --data {data}",
    "restore": "crossvein restore {directory}/backup --data {directory}/restored",
    "simulate": "crossvein-harness simulate {directory}/set --scanner plus-fr --people {people} --jobs 1",
    "evaluate": "crossvein-harness evaluate {directory}/set --out {directory}/results --jobs 1",
}
# A process inherits its parent's peak memory, so a small interpreter starts the command and reports on it.
_LAUNCHER = """
import os, sys
actions = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=actions), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)
"""


def measure_commands(fixture: BenchmarkFixture) -> Timings:
    """Time each command once, and an import of 18 people times the scale."""
    fields = {
        "data": fixture.copy_data_directory("commands"),
        "directory": fixture.directory,
        "images": fixture.image_directory,
        "mated": fixture.mated_image,
        "impostor": fixture.impostor_image,
        "person": ENROLLED_NAME,
        "people": 3 * fixture.scale,
        "hours": "mon-fri 08:00-18:00",
        "today": format_timestamp().partition("T")[0],
    }
    timings: Timings = {name: measure_command(command, fields) for name, command in _COMMANDS.items()}
    samples = [sample for sample in load_dataset(fixture.directory / "set").samples if sample.sample == "1"]
    rows = [f"imported {index},{sample.finger},{sample.path}\n" for index, sample in enumerate(samples)]
    (fixture.directory / "set/people.csv").write_text("".join(["person,finger,path\n", *rows]))
    timings["people import"] = measure_command(
        "crossvein people import {directory}/set/people.csv --data {data}", fields
    )
    return timings


def measure_command(template: str, fields: Mapping[str, object]) -> Measurement:
    """Run the command in `template`, formatting each word with `fields`, and return its time and memory.

    Raises `RuntimeError` if its exit status is not 0, or 1 (no match) for `compare`.
    """
    program, *arguments = (word.format_map(fields) for word in template.split())
    command = [sys.executable, "-S", "-c", _LAUNCHER, locate_program(program), *arguments]
    environment = os.environ | {"CROSSVEIN_PASSPHRASE": "benchmark passphrase"}
    processes = []
    ms = measure_ms(
        lambda: processes.append(
            subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
        )
    )
    status, peak_kilobytes = map(int, processes[0].stdout.split())
    if status and (arguments[0], status) != ("compare", 1):
        raise RuntimeError(f"`{template}` exited with status {status}: {processes[0].stderr}")
    return Measurement(ms, megabytes=peak_kilobytes / 1024)


def locate_program(name: str) -> str:
    """Return the path of a console script of this environment."""
    return str(Path(sys.executable).with_name(name))
