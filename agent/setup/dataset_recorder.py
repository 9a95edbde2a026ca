"""Appends labelled samples to a data set that `crossvein-harness` can read."""

import csv
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from agent.capture.presentation import Presentation
from agent.config import Config
from agent.messages.decision import format_timestamp
from agent.storage.atomic_file import open_atomic, write_atomic
from agent.storage.csv_escape import escape_formula
from agent.storage.manifest import MANIFEST_NAME, RECORDED_COLUMNS, SIMULATED_MARKER_NAME
from crossvein import InputError
from crossvein.image import convert_to_grey
from device_drivers.interfaces import Origin

_MAX_PATH_COMPONENT_LENGTH = 40


@dataclass(frozen=True)
class DatasetRecorder:
    """Records the samples of one finger on one device."""

    output_directory: Path
    device: str
    subject: str
    finger: str
    session: str

    def read_last_sample_number(self) -> int:
        """Return this finger's highest sample number, or 0. Raises `InputError` for a foreign manifest."""
        if not (manifest := self.output_directory / MANIFEST_NAME).exists():
            return 0
        with manifest.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            rows = csv.reader(file)
            if tuple(next(rows, ())) != RECORDED_COLUMNS:
                raise InputError(
                    f"{manifest}: its columns are not those of `crossvein capture`; choose another directory"
                )
            numbers = [row[4] for row in rows if row[1:4] == self._escaped_labels and len(row) > 4]
        return max((int(number) for number in numbers if number.isdecimal()), default=0)

    def add_sample(self, presentation: Presentation, origin: Origin, config: Config) -> Path:
        """Write the image, its manifest row and the device's settings. Return the image's path."""
        directory, frame = self.output_directory, presentation.frame
        sample_number = self.read_last_sample_number() + 1
        device, subject, finger = (
            re.sub(r"\W+", "_", label)[:_MAX_PATH_COMPONENT_LENGTH]
            for label in (self.device, self.subject, self.finger)
        )
        relative_path = f"{device}/{subject}/{finger}-{sample_number}-{secrets.token_hex(3)}.png"
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open_atomic(directory / relative_path) as image_file:
            Image.fromarray(convert_to_grey(frame.image)).save(image_file, "PNG")
        settings = config.model_dump_json(include={"camera", "lights", "capture"}, indent=1)
        write_atomic(directory / device / "settings.json", settings.encode())
        if origin == "simulated":
            write_atomic(directory / SIMULATED_MARKER_NAME, config.simulation.model_dump_json().encode())
        row = [
            relative_path,
            *self._escaped_labels,
            sample_number,
            escape_formula(self.session),
            format_timestamp(),
            frame.exposure_ms and round(frame.exposure_ms, 2),
            " ".join(f"{level:.3f}" for level in presentation.levels),
            origin,
        ]
        with (directory / MANIFEST_NAME).open("a", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([row] if file.tell() else [RECORDED_COLUMNS, row])
        return directory / relative_path

    @property
    def _escaped_labels(self) -> list[str]:
        return [escape_formula(label) for label in (self.device, self.subject, self.finger)]
