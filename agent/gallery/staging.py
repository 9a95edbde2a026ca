"""Adds many captures atomically, without a long transaction that would block decisions."""

import fcntl
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from agent.gallery.capture import SerializedCapture
from agent.gallery.gallery import Gallery
from agent.storage.atomic_file import open_directory
from agent.storage.database import erase_journal

_BATCH_SIZE = 25


class StagingArea:
    """Staged captures are invisible until `Transaction.unstage_capture`."""

    def __init__(self, gallery: Gallery) -> None:
        self.owners: dict[str, str] = {}
        """The person id of each staged capture."""
        self._gallery = gallery

    def stage_captures(self, captures: Iterable[SerializedCapture]) -> None:
        """Store those of `captures` that the gallery lacks, in short transactions."""
        for batch in itertools.batched(captures, _BATCH_SIZE, strict=False):
            with self._gallery.open_store(write=True) as store:
                for capture in batch:
                    if not store.has_capture(capture.capture_id):
                        store.add_capture(capture, is_staged=True)
                        self.owners[capture.capture_id] = capture.metadata.person_id


@contextmanager
def open_staging_area(gallery: Gallery) -> Iterator[StagingArea]:
    """Yield the gallery's one staging area, and afterwards erase whatever is still staged."""
    with open_directory(gallery.directory) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield StagingArea(gallery)
        finally:
            _delete_staged_captures(gallery)


def erase_abandoned_data(gallery: Gallery) -> None:
    """Erase what a killed process has left: staged captures, and the content of the journal."""
    with open_directory(gallery.directory) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        _delete_staged_captures(gallery)


def _delete_staged_captures(gallery: Gallery) -> None:
    while True:
        with gallery.open_store() as store:
            if not store.list_staged_captures(1):
                break
        with gallery.open_store(write=True) as store:
            for capture_id in store.list_staged_captures(_BATCH_SIZE):
                store.delete_capture(capture_id)
    erase_journal(gallery.path)
