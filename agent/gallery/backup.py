"""Writes a gallery to a backup, and merges a backup into a gallery."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from agent.errors import DecryptionError
from agent.gallery.backup_file import BackupReader, write_records
from agent.gallery.capture import CaptureMetadata, SerializedCapture, unpack_capture
from agent.gallery.catalog import Catalog
from agent.gallery.edits import set_suspension
from agent.gallery.gallery import Gallery
from agent.gallery.legacy import LEGACY_HEADER_ADAPTER, LegacyNameState, convert_gallery
from agent.gallery.merge import merge_remote_person, schedule_conflict_check
from agent.gallery.people import count_group_members
from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import SiteSetting
from agent.gallery.staging import open_staging_area
from agent.gallery.store import AWAITED
from agent.gallery.transaction import Transaction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _LegacyHeader:
    site: str | None
    standings: dict[str, LegacyNameState]


@dataclass(frozen=True)
class _Header:
    """The first record. One record for each person follows it, and then one for each capture."""

    site: str | None
    person_count: int
    settings: list[SiteSetting]
    awaited_captures: dict[str, frozenset[str]]


_HEADER_ADAPTER, _PERSON_ADAPTER = TypeAdapter(_Header), TypeAdapter(PersonState)


@dataclass
class _Contents:
    """A backup of either format, without its images."""

    header: _Header
    people: list[PersonState]
    captures: dict[str, CaptureMetadata]
    first_capture_record: int


@dataclass
class RestoreReport:
    added_count: int = 0
    skipped_count: int = 0
    """Captures that were present already, or have been removed."""
    notes: list[str] = field(default_factory=list)


def write_backup(gallery: Gallery, path: Path, passphrase: str, actor: str = "command") -> int:
    """Write the gallery to `path`, and return the number of captures. A corrupt one is logged and omitted."""
    catalog, capture_count = gallery.load_catalog(), 0

    def iterate_records() -> Iterator[bytes]:
        nonlocal capture_count
        header = _Header(
            catalog.site, len(catalog.states), [*catalog.settings.values()], catalog.awaited_captures
        )
        yield _HEADER_ADAPTER.dump_json(header)
        yield from (
            _PERSON_ADAPTER.dump_json(state, exclude_defaults=True) for state in catalog.states.values()
        )
        for capture_id in catalog.captures:
            try:
                # A transaction for each capture keeps a long backup from delaying a removal.
                with gallery.open_store() as store:
                    capture = store.read_capture(capture_id)
            except DecryptionError as error:
                log.warning("a capture is omitted: %s", error)
                continue
            if capture:
                capture_count += 1
                yield capture.to_bytes()

    write_records(path, passphrase, iterate_records())
    with gallery.edit(actor) as transaction:
        transaction.record_event("backup")
    return capture_count


def restore_backup(gallery: Gallery, path: Path, passphrase: str, actor: str = "command") -> RestoreReport:
    """Merge the whole backup at `path` or, on any error, nothing. The gallery is created if it is missing."""
    reader, report = BackupReader(path, passphrase), RestoreReport()
    contents = _read_legacy_contents(reader) if reader.version == 1 else _read_contents(reader)
    capture_count, catalog = len(contents.captures), gallery.create(replaces_lost=True).load_catalog()
    _adopt_local_ids(catalog, contents)
    if reader.version == 1:
        report.notes += _omit_removed_names(catalog, contents)
    with open_staging_area(gallery) as staging:
        staging.stage_captures(_iterate_captures(reader, contents, catalog))
        with gallery.edit(actor) as transaction:
            report.notes += _merge_settings(transaction, contents.header)
            new_people = _merge_people(transaction, contents.people)
            added_ids = [
                key for key, owner in staging.owners.items() if transaction.unstage_capture(key, owner)
            ]
            report.notes += _withhold_access(transaction, contents.header, new_people, added_ids)
            schedule_conflict_check(transaction, added_ids)
            transaction.record_event("restore", outcome=f"{len(added_ids)} captures")
    report.added_count, report.skipped_count = len(added_ids), capture_count - len(added_ids)
    return report


def _read_contents(reader: BackupReader) -> _Contents:
    records = reader.iterate_records()
    header = _HEADER_ADAPTER.validate_json(next(records))
    people = [
        _PERSON_ADAPTER.validate_json(record) for record in itertools.islice(records, header.person_count)
    ]
    captures = {
        capture.capture_id: capture.metadata for capture in map(SerializedCapture.from_bytes, records)
    }
    return _Contents(header, people, captures, 1 + len(people))


def _read_legacy_contents(reader: BackupReader) -> _Contents:
    records = reader.iterate_records()
    header = TypeAdapter(_LegacyHeader).validate_json(next(records))
    labels = dict(unpack_capture(LEGACY_HEADER_ADAPTER, record)[:2] for record in records)
    people, captures = convert_gallery(header.site, header.standings, labels)
    return _Contents(_Header(header.site, len(people), [], {}), people, captures, 1)


def _iterate_captures(
    reader: BackupReader, contents: _Contents, catalog: Catalog
) -> Iterator[SerializedCapture]:
    for record in itertools.islice(reader.iterate_records(), contents.first_capture_record, None):
        if reader.version == 1:
            capture_id, _, png, _ = unpack_capture(LEGACY_HEADER_ADAPTER, record)
        else:
            capture = SerializedCapture.from_bytes(record)
            capture_id, png = capture.capture_id, capture.png
        metadata = contents.captures.get(capture_id)
        if metadata and (
            metadata.person_id not in catalog.states
            or catalog.accepts_capture(capture_id, metadata.person_id)
        ):
            yield SerializedCapture(capture_id, metadata, png)


def _adopt_local_ids(catalog: Catalog, contents: _Contents) -> None:
    """Give each person of the backup the id under which this gallery knows any of their captures."""
    owners = {key: state.person_id for state in catalog.states.values() for key in state.removed_captures}
    owners |= {capture_id: metadata.person_id for capture_id, metadata in catalog.captures.items()}
    local_ids = {
        metadata.person_id: owners[capture_id]
        for capture_id, metadata in contents.captures.items()
        if owners.get(capture_id, metadata.person_id) != metadata.person_id
    }
    contents.people = [
        replace(state, person_id=local_ids[state.person_id], legacy=None)
        if state.person_id in local_ids
        else state
        for state in contents.people
    ]
    for capture_id, metadata in contents.captures.items():
        if metadata.person_id in local_ids:
            contents.captures[capture_id] = replace(metadata, person_id=local_ids[metadata.person_id])


def _omit_removed_names(catalog: Catalog, contents: _Contents) -> list[str]:
    """Omit whoever may have been removed from this gallery by release 0.1, which kept only the name."""

    def may_be_removed(person: PersonState) -> bool:
        if person.person_id in catalog.states or not (person.is_enrolled and (link := person.legacy)):
            return False
        return any(
            state.removal
            and not state.removed_captures
            and state.legacy
            and state.legacy.generation == link.generation
            and None in (state.legacy.site, link.site)
            for state in map(catalog.states.__getitem__, catalog.states_by_pseudonym[link.pseudonym])
        )

    omitted = {person.person_id: person.name for person in contents.people if may_be_removed(person)}
    contents.people = [person for person in contents.people if person.person_id not in omitted]
    contents.captures = {
        key: value for key, value in contents.captures.items() if value.person_id not in omitted
    }
    return [
        f"{name!r} is not restored: this gallery has removed a person of that name."
        for name in omitted.values()
    ]


def _merge_people(transaction: Transaction, states: list[PersonState]) -> list[PersonState]:
    """Merge `states`, audit each person who is added or changed, and return those who are added."""
    people, new_people = transaction.catalog.people, []
    for state in states:
        old_state = people.get(state.person_id)
        merge_remote_person(transaction, state)
        if (person := people.get(state.person_id)) and person != old_state:
            transaction.record_event("restore", person, outcome=" ".join(person.groups))
            new_people += [] if old_state else [person]
    return new_people


def _merge_settings(transaction: Transaction, header: _Header) -> list[str]:
    """Merge the settings, except those of an unrelated gallery that would affect this one's people."""
    catalog, notes = transaction.catalog, []
    is_related = header.site == catalog.site if catalog.site else not catalog.people
    local_groups = count_group_members(catalog)
    for setting in header.settings:
        local_setting, schedules = catalog.settings.get(setting.key), setting.list_schedules()
        is_same_history = local_setting and local_setting.register.shares_history(setting.register)
        if is_related or is_same_history or (schedules and schedules[0].group not in local_groups):
            transaction.merge_setting(setting)
        elif schedules:
            notes.append(
                f"The backup's schedule for {schedules[0].group!r} is not restored: the group exists here."
            )
    return notes


def _withhold_access(
    transaction: Transaction, header: _Header, new_people: list[PersonState], added_ids: list[str]
) -> list[str]:
    """Keep restored people out until it is known whether their site has removed them since the backup."""
    catalog, notes = transaction.catalog, []
    awaited = {site: captures.intersection(added_ids) for site, captures in header.awaited_captures.items()}
    awaited |= {header.site: frozenset(added_ids)} if header.site else {}
    for site, capture_ids in awaited.items():
        if not capture_ids:
            continue
        if catalog.site in (None, site):
            transaction.store.put_fact(
                AWAITED, site, capture_ids.union(catalog.awaited_captures.get(site, ()))
            )
            continue
        owner_ids = {catalog.captures[capture_id].person_id for capture_id in capture_ids}
        if foreign_people := [person for person in new_people if person.person_id in owner_ids]:
            for person in foreign_people:
                set_suspension(transaction, person, True)
            notes.append(
                f"{len(foreign_people)} people come from another site, which may have removed them since."
                " They are suspended: admit each with `crossvein people resume`."
            )
    return notes
