"""Enrols all people of a spreadsheet, or none."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from agent.config import RecognitionConfig
from agent.gallery import edits
from agent.gallery.cache import GalleryCache, Reference, ReferenceSet
from agent.gallery.capture import CaptureSource, SerializedCapture
from agent.gallery.enrolment import (
    LEGACY_ENROLMENT_NOTE,
    EnrolmentSample,
    EnrolmentTarget,
    check_enrolment_rules,
    resolve_target,
    store_person,
)
from agent.gallery.gallery import Gallery
from agent.gallery.pattern_file import read_fixed_pattern
from agent.gallery.people import count_group_members, find_namesakes
from agent.gallery.spreadsheet import ImageRow, PersonRows, read_spreadsheet
from agent.gallery.staging import StagingArea, open_staging_area
from agent.messages.people import ImportReport
from agent.messages.requests import Operation
from crossvein.errors import InputError, UnusableImage
from crossvein.image import read_image
from crossvein.recognition import Template


@dataclass
class _FingerImport:
    person: PersonRows
    operation: Operation
    target: EnrolmentTarget
    rows: list[ImageRow]
    probes: list[tuple[str, Template]] = field(default_factory=list)


class PeopleImporter:
    """One import of `path`. `on_progress` gets the steps done and their total, and may raise to abort."""

    def __init__(
        self,
        gallery: Gallery,
        config: RecognitionConfig,
        path: Path,
        *,
        add_finger: bool = False,
        is_confined: bool = False,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        self._sheet = read_spreadsheet(path, is_confined)
        self._gallery, self._config, self._cache = gallery, config, GalleryCache(gallery, config.matcher)
        self._add_finger, self._on_progress = add_finger, on_progress
        # Each image is extracted, and then searched for.
        self._step_count, self._completed_steps = 2 * self._sheet.image_count, 0
        self._references: list[Reference] = []
        self._descriptions: dict[str, str] = {}

    def import_people(self, actor: str, dry_run: bool = False) -> ImportReport:
        """Check every row, and store them unless one is bad or `dry_run`. A dry run creates no gallery."""
        sheet, catalog = self._sheet, self._gallery.catalog
        if self._gallery.exists():
            self._cache.load_all(lambda _: self._advance_progress(0))
        fingers, known_captures = self._resolve_fingers(), set(catalog.captures)
        notes = self._describe_rare_groups() + [LEGACY_ENROLMENT_NOTE] * catalog.has_legacy_scanners
        with ExitStack() as stack:
            is_staged = not (dry_run or sheet.errors)
            staging = stack.enter_context(open_staging_area(self._gallery.create())) if is_staged else None
            captures = self._extract_captures(fingers)
            if staging:
                staging.stage_captures(captures)
            for _ in captures:
                pass
            self._check_fingers(fingers)
            if staging and not sheet.errors:
                self._store_fingers(fingers, staging, known_captures, actor)
        return ImportReport(
            people=len(sheet.people),
            captures=sheet.image_count,
            errors=[f"line {line}: {message}" for line, message in sorted(set(sheet.errors))],
            notes=notes,
            stored=not (dry_run or sheet.errors),
        )

    def _resolve_fingers(self) -> list[_FingerImport]:
        catalog, fingers, credential_lines = self._gallery.catalog, [], dict[int, int]()
        for person in self._sheet.people.values():
            first_target = None
            for finger, rows in person.fingers.items():
                operation = Operation(
                    verb="enroll",
                    person=person.name,
                    finger=finger,
                    groups=list(person.groups or ()),
                    valid_from=person.valid_from,
                    valid_until=person.valid_until,
                    add_finger=self._add_finger and bool(find_namesakes(catalog, person.name)),
                )
                try:
                    target = resolve_target(catalog, operation)
                    if first_target:
                        # The person's dates and groups are stored with the first finger.
                        target = target._replace(person_id=first_target.person_id)
                        operation = Operation(verb="enroll", person=person.name)
                    elif (number := person.credential_number) is not None:
                        edits.check_credential_available(catalog, number, target.person_id)
                        if (
                            line := credential_lines.setdefault(number, person.first_line)
                        ) != person.first_line:
                            raise InputError(f"the person on line {line} has the credential number {number}")
                except InputError as error:
                    self._sheet.add_error(rows[0].line, error)
                    self._advance_progress(2 * len(rows))
                else:
                    first_target = first_target or target
                    fingers.append(_FingerImport(person, operation, target, rows))
        return fingers

    def _describe_rare_groups(self) -> list[str]:
        """Return a note for each group that would have one member, since it may be a typing error."""
        catalog, people = self._gallery.catalog, self._sheet.people.values()
        counts = Counter(group for person in people for group in person.groups or ())
        enrolled_counts = catalog.get_derived(count_group_members)
        common_groups = {*enrolled_counts, *(group for group, count in counts.items() if count > 1)}
        return [
            f"line {person.first_line}: {edits.describe_rare_group(group, common_groups)}"
            for person in people
            for group in person.groups or ()
            if group not in common_groups
        ]

    def _extract_captures(self, fingers: list[_FingerImport]) -> Iterator[SerializedCapture]:
        """Extract every image's template. Captures are yielded until the first error."""
        profile, pattern = self._config.load_profile(), read_fixed_pattern(self._gallery.directory)
        for finger in fingers:
            for row in finger.rows:
                name = f"{row.path.name} (line {row.line})"
                try:
                    sample = EnrolmentSample.from_image(
                        name, read_image(row.path), self._config.matcher, profile, pattern
                    )
                except UnusableImage as error:
                    self._sheet.add_error(row.line, f"{row.path.name}: {error}")
                except InputError as error:
                    self._sheet.add_error(row.line, error)
                else:
                    capture = sample.serialize_capture(finger.target, CaptureSource())
                    finger.probes.append((name, sample.template))
                    self._references.append(Reference(capture.capture_id, capture.metadata, sample.template))
                    self._descriptions[capture.capture_id] = f"{name}, of {finger.target.name!r}"
                    if not self._sheet.errors:
                        yield capture
                self._advance_progress(1)

    def _check_fingers(self, fingers: list[_FingerImport]) -> None:
        references = ReferenceSet([*self._cache.get_references().references, *self._references])
        rate = self._config.false_accept_rate
        for finger in fingers:
            try:
                if finger.probes:
                    check_enrolment_rules(
                        self._cache, finger.target, finger.probes, rate, references, self._descriptions
                    )
            except InputError as error:
                self._sheet.add_error(finger.rows[0].line, error)
            self._advance_progress(len(finger.rows))

    def _store_fingers(
        self, fingers: list[_FingerImport], staging: StagingArea, known_captures: set[str], actor: str
    ) -> None:
        with self._gallery.edit(actor) as transaction:
            catalog = transaction.catalog
            # These were enrolled by others during the import, and so were not compared with it.
            transaction.store.mark_unchecked(catalog.captures.keys() - known_captures)
            for finger in fingers:
                store_person(transaction, finger.target, finger.operation)
                person = catalog.people[finger.target.person_id]
                if finger.person.credential_number not in (None, person.credential_number):
                    edits.set_credential_number(transaction, person, finger.person.credential_number)
            for capture_id, person_id in staging.owners.items():
                transaction.unstage_capture(capture_id, person_id)

    def _advance_progress(self, step_count: int) -> None:
        self._completed_steps += step_count
        self._on_progress(self._completed_steps, self._step_count)
