"""Finds, and on request deletes, the corrupt rows of the gallery and the audit log."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agent.errors import DecryptionError, StorageError
from agent.gallery.gallery import Gallery
from agent.gallery.staging import erase_abandoned_data
from agent.gallery.store import FACT_KINDS, PERSON, GalleryStore
from agent.storage.database import list_integrity_errors

_FACT_CONSEQUENCES = {
    "person": "that person is not admitted until the site or a backup supplies the row again",
    "setting": "a schedule or the retention period is lost; unless the site supplies it, set it again",
    "awaited": "restored people are admitted without waiting for their site",
    "site": "run `crossvein site join` again",
    "scanner": "the scanner gets a new signing key; give `crossvein key` to its door",
}
_FILE_ADVICE = "move the file away, and run `crossvein restore` or `crossvein site join`"


class Problem(NamedTuple):
    row: str
    description: str
    is_repaired: bool = False


class _CorruptRow(NamedTuple):
    row: str
    description: str
    delete: Callable[[GalleryStore], None]


def check_storage(gallery: Gallery, repair: bool = False) -> list[Problem]:
    """Decrypt every row, and return the problems. `repair` deletes each corrupt row."""
    with gallery.open_store() as store:
        problems = [
            Problem(gallery.path.name, f"{error}: {_FILE_ADVICE}")
            for error in list_integrity_errors(store.connection)
        ]
    corrupt_rows = [*_check_facts(gallery), *_check_captures(gallery), *_check_templates(gallery)]
    if repair and corrupt_rows:
        with gallery.open_store(write=True) as store:
            for corrupt_row in corrupt_rows:
                corrupt_row.delete(store)
            store.reset_changes()
    problems += [Problem(row, description, repair) for row, description, _ in corrupt_rows]
    try:
        row_numbers, integrity_errors = gallery.open_audit_log().check_rows(repair)
    except StorageError as error:
        row_numbers, integrity_errors = [], [str(error)]
    problems += [Problem("audit.db", f"{error}: move the file away") for error in integrity_errors]
    problems += [Problem(f"audit/{number}", "an audit entry is corrupt", repair) for number in row_numbers]
    if repair:
        erase_abandoned_data(gallery)
        if repaired_rows := [problem.row for problem in problems if problem.is_repaired]:
            with gallery.edit("command") as transaction:
                transaction.record_event("repair", outcome=" ".join(repaired_rows[:100]))
    return problems


def _check_facts(gallery: Gallery) -> Iterator[_CorruptRow]:
    for kind in FACT_KINDS:
        with gallery.open_store() as store:
            _, corrupt_ids = store.read_facts(kind)
        for row_id in corrupt_ids:
            description = f"corrupt; without it, {_FACT_CONSEQUENCES.get(kind.kind, 'no access changes')}"
            delete = partial(GalleryStore.delete_fact_row, kind=kind, row_id=row_id)
            yield _CorruptRow(f"{kind.kind}/{row_id}", description, delete)


def _check_captures(gallery: Gallery) -> Iterator[_CorruptRow]:
    with gallery.open_store() as store:
        capture_ids, (states, _) = store.list_capture_ids(), store.read_facts(PERSON)
    for capture_id in capture_ids:
        row, owner = f"label/{capture_id}", "an unknown person"
        # A transaction for each capture keeps a long check from delaying a removal.
        with suppress(DecryptionError), gallery.open_store() as store:
            if not (metadata := store.get_metadata(capture_id)):
                continue
            if state := states.get(metadata.person_id) or store.get_fact(PERSON, metadata.person_id):
                row, owner = f"image/{capture_id}", f"{state.name!r} (finger {metadata.finger!r})"
                store.get_png(capture_id)
                continue
        description = f"a capture of {owner} is unreadable; the site or a backup can supply it again"
        yield _CorruptRow(row, description, partial(GalleryStore.delete_capture, capture_id=capture_id))


def _check_templates(gallery: Gallery) -> Iterator[_CorruptRow]:
    with gallery.open_store() as store:
        templates = store.list_templates()
    for capture_id, matcher in templates:
        try:
            with gallery.open_store() as store:
                store.read_template(capture_id, matcher)
        except DecryptionError:
            delete = partial(GalleryStore.delete_template, capture_id=capture_id, matcher=matcher)
            yield _CorruptRow(
                f"template/{capture_id}/{matcher}", "corrupt; it is rebuilt from its image", delete
            )
