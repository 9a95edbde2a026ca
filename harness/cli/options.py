"""Arguments and options that several commands share."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent.storage.manifest import MANIFEST_NAME
from crossvein import InputError

DatasetPath = Annotated[
    Path, Argument(metavar="DATASET", help="A manifest CSV, or a directory in a known layout.")
]
PathPattern = Annotated[
    str | None,
    Option("--pattern", metavar="TEXT", help="Take labels from paths: '{subject}/{finger}_{sample}.png'."),
]
Cropped = Annotated[bool, Option("--cropped", help="The images are regions of interest inside the finger.")]
ProfileDirectory = Annotated[
    Path | None,
    Option("--profiles", metavar="DIR", help="Contains DEVICE.toml; by default DATASET/profiles."),
]
MatcherNames = Annotated[
    list[str] | None, Option("--matcher", metavar="NAME", help="A matcher. Repeat it for several.")
]
OutputDirectory = Annotated[Path, Option("--out", metavar="DIR", help="The output directory.")]
OutputFile = Annotated[Path, Option("--out", metavar="FILE.toml", help="The output file.")]
StepCount = Annotated[
    int | None,
    Option("--steps", min=0, metavar="N", help="Training steps; by default as for the bundled model."),
]
WorkerCount = Annotated[
    int, Option("--jobs", min=1, max=256, metavar="N", help="The number of cores to use.")
]
Seed = Annotated[int, Option(min=0, metavar="N", help="The simulator's random seed.")]


def check_choices(kind: str, values: Iterable[str], choices: Collection[str]) -> None:
    """Raise `InputError` if one of `values` is not in `choices`. `kind` names them in the message."""
    for value in values:
        if value not in choices:
            raise InputError(f"unknown {kind} {value!r}: choose from {', '.join(choices)}")


def check_inputs_are_preserved(input_paths: Iterable[Path | None], output_paths: Iterable[Path]) -> None:
    """Raise `InputError` if an output is an input, under any name. A directory means its manifest."""
    existing_outputs = [path for path in output_paths if path.exists()]
    for path in filter(None, input_paths):
        input_path = path / MANIFEST_NAME if path.is_dir() else path
        if existing_outputs and input_path.exists() and any(map(input_path.samefile, existing_outputs)):
            raise InputError(f"{input_path}: this input would be overwritten; choose another --out")
