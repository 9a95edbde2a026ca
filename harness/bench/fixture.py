"""The gallery, audit log and images that the benchmarks operate on."""

import contextlib
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from agent.gallery.cache import GalleryCache
from agent.gallery.capture import (
    CachedTemplate,
    CaptureMetadata,
    CaptureSource,
    SerializedCapture,
    encode_png,
)
from agent.gallery.gallery import Gallery
from agent.gallery.person_state import PersonState, generate_id
from agent.gallery.register import EMPTY_REGISTER
from agent.messages.audit import AuditEntry
from agent.messages.decision import format_timestamp
from crossvein import Template, UnusableImage, extract
from crossvein.image import downscale_sample
from crossvein.matchers.spec import DEFAULT_MATCHER
from harness.parallel import CPU_COUNT, map_in_processes
from sim.scanner import NAMED_SCANNERS
from sim.seeded_sample import render_seeded_sample

CAPTURES_PER_PERSON = 3
ENROLLED_NAME = "person 0"
SEED = 4242
_BASE_PERSON_COUNT, _BASE_AUDIT_EVENT_COUNT = 100, 10_000


@dataclass(frozen=True)
class BenchmarkFixture:
    """Files below `directory`. `scale` multiplies the people, the audit events and the probes' pixels."""

    directory: Path
    scale: int

    @property
    def person_count(self) -> int:
        return _BASE_PERSON_COUNT * self.scale

    @property
    def data_directory(self) -> Path:
        return self.directory / "data"

    @property
    def image_directory(self) -> Path:
        return self.directory / "images"

    @property
    def mated_image(self) -> Path:
        """A probe of `ENROLLED_NAME`."""
        return self.image_directory / "mated.png"

    @property
    def impostor_image(self) -> Path:
        return self.image_directory / "impostor.png"

    def create_files(self) -> None:
        """Write the probe images, the gallery and the audit log."""
        self.image_directory.mkdir(parents=True)
        for path, person in ((self.mated_image, 0), (self.impostor_image, self.person_count)):
            image = render_seeded_sample(SEED, person, 1).image
            cv2.imwrite(str(path), cv2.resize(image, None, fx=self.scale**0.5, fy=self.scale**0.5))
        # Every finger is different: repeated ones would be conflicts, which a real gallery seldom has.
        captures = map_in_processes(_create_capture, range(self.person_count), "Simulating people", CPU_COUNT)
        gallery = Gallery(self.data_directory, "bench").create()
        add_people(gallery, enumerate(captures))
        gallery.open_audit_log().append_entries(self._create_audit_entries())

    def load_templates(self) -> list[Template]:
        """Return one template per person, in the reduced form that the agent keeps in memory."""
        (cache := GalleryCache(Gallery(self.data_directory), DEFAULT_MATCHER)).load_all()
        references = cache.get_references().references
        return list({entry.template.features.tobytes(): entry.template for entry in references}.values())

    def copy_data_directory(self, name: str) -> Path:
        """Return a copy of `data_directory` under `name`, for a benchmark that modifies it."""
        return shutil.copytree(self.data_directory, self.directory / name)

    def _create_audit_entries(self) -> Iterator[AuditEntry]:
        """Yield a match of each person in turn, one a minute up to now."""
        entry_count, now = _BASE_AUDIT_EVENT_COUNT * self.scale, time.time()
        for index in range(entry_count):
            person = index % self.person_count
            yield AuditEntry(
                time=format_timestamp(now - 60 * (entry_count - index)),
                event="identify",
                by="scanner",
                scanner="bench",
                person=f"person {person}",
                person_id=format_person_id(person),
                outcome="match",
            )


def format_person_id(person: int) -> str:
    """Return the `person_id` of "person N"."""
    return f"{person:032x}"


def add_people(gallery: Gallery, captures: Iterable[tuple[int, tuple[bytes, CachedTemplate]]]) -> None:
    """Enroll "person N" with copies of one PNG and template each, bypassing the enrolment rules."""
    with gallery.edit("command") as transaction:
        for person, (png, template) in captures:
            person_id = format_person_id(person)
            transaction.merge_person(PersonState(person_id, EMPTY_REGISTER.write_value(f"person {person}")))
            metadata = CaptureMetadata(person_id, "right-index", format_timestamp(), CaptureSource())
            for _ in range(CAPTURES_PER_PERSON):
                transaction.add_capture(SerializedCapture(generate_id(), metadata, png, template))


def _create_capture(person: int) -> tuple[bytes, CachedTemplate]:
    """Return the PNG and template of the person's first usable sample, on the named scanners in turn."""
    for attempt in range(len(NAMED_SCANNERS)):
        scanner_name = NAMED_SCANNERS[(person + attempt) % len(NAMED_SCANNERS)]
        image = downscale_sample(render_seeded_sample(SEED, person, 0, scanner_name).image)
        with contextlib.suppress(UnusableImage):
            template = extract(image)
            return encode_png(image), CachedTemplate(template.matcher, template.version, template.to_bytes())
    raise RuntimeError(f"no scanner gives a usable image of person {person}")
