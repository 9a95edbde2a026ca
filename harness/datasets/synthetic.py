"""Generates a simulated data set."""

import csv
import json
import zlib
from dataclasses import astuple, dataclass
from pathlib import Path

import cv2
import numpy as np

from agent.storage.csv_escape import escape_formula, escape_path
from agent.storage.manifest import LABEL_COLUMNS, MANIFEST_NAME, SIMULATED_MARKER_NAME
from crossvein import InputError
from harness.datasets.dataset import Sample
from harness.parallel import map_in_processes
from sim.anatomy import FINGERS, create_finger
from sim.pose import sample_pose
from sim.random_scanner import sample_scanner
from sim.render import RenderedSample, render_finger
from sim.scanner import Scanner, load_scanner


@dataclass(frozen=True)
class SyntheticDatasetSpec:
    output_directory: Path
    scanners: dict[str, Scanner]
    """By device name."""
    sample_count: int
    """Samples of each finger on each scanner."""
    seed: int
    truth: bool

    def write_person(self, person: int) -> list[Sample]:
        """Write all images of `person`. Each depends only on `seed` and its own labels."""
        samples = []
        for device, scanner in self.scanners.items():
            for finger_index, name in enumerate(FINGERS):
                finger = create_finger(self.seed, person, name)
                for number in range(1, self.sample_count + 1):
                    rng = np.random.default_rng(
                        [self.seed, person, finger_index, zlib.crc32(device.encode()), number]
                    )
                    visit = 2 - number % 2
                    rendered = render_finger(scanner, finger, sample_pose(rng, scanner.guide, visit), rng)
                    path = f"{device}/{person:04}/{name}-{number}.png"
                    self._write_sample(self.output_directory / path, rendered)
                    samples.append(Sample(path, device, f"{person:04}", name, str(number), str(visit)))
        return samples

    def _write_sample(self, path: Path, rendered: RenderedSample) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".png", rendered.image)[1].tobytes())
        if self.truth:
            np.savez_compressed(
                path.with_suffix(".npz"),
                mask=rendered.mask,
                outline=rendered.outline,
                joints=rendered.joints,
                along_mm=rendered.along_mm,
                angle=rendered.angle,
                pose=json.dumps(vars(rendered.pose)),
            )


def choose_scanners(names: list[str], seed: int) -> dict[str, Scanner]:
    """Return scanners by device name. `random` and `random-ANYTHING` are sampled from `seed` and the name.

    Raise `InputError` for an unknown name, or for two different scanners with the same device name.
    """
    scanners: dict[str, Scanner] = {}
    for name in names:
        if name.partition("-")[0] == "random" and not Path(name).is_file():
            scanner = sample_scanner(np.random.default_rng([seed, zlib.crc32(name.encode())]))
        else:
            scanner = load_scanner(name)
        if scanners.setdefault(Path(name).stem.lower(), scanner) != scanner:
            raise InputError(f"two different scanners are both named {Path(name).stem!r}")
    return scanners


def generate_dataset(spec: SyntheticDatasetSpec, person_count: int, worker_count: int) -> int:
    """Write the images and the manifest, and return the image count.

    Raise `InputError` unless the output directory is new, empty, or an earlier output of this function.
    """
    directory = spec.output_directory
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: not a directory")
    if directory.exists() and any(directory.iterdir()) and not _is_generated_dataset(directory):
        raise InputError(f"{directory}: contains other files; choose an empty directory")
    directory.mkdir(parents=True, exist_ok=True)
    scanners = {name: scanner.model_dump() for name, scanner in spec.scanners.items()}
    (directory / SIMULATED_MARKER_NAME).write_text(
        json.dumps({"seed": spec.seed, "scanners": scanners}, indent=1)
    )
    image_count = 0
    with (directory / MANIFEST_NAME).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(LABEL_COLUMNS)
        file.flush()
        for samples in map_in_processes(
            spec.write_person, range(1, person_count + 1), "Simulating", worker_count
        ):
            writer.writerows(
                [escape_path(sample.path), *map(escape_formula, astuple(sample)[1:6])] for sample in samples
            )
            image_count += len(samples)
    return image_count


def _is_generated_dataset(directory: Path) -> bool:
    """A set that `crossvein capture` recorded from the simulator has the marker too, but more columns."""
    try:
        with (directory / MANIFEST_NAME).open("rb") as file:
            header = file.readline().strip()
    except FileNotFoundError:
        return False
    return (directory / SIMULATED_MARKER_NAME).exists() and header == ",".join(LABEL_COLUMNS).encode()
