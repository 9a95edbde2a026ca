"""One kind of replicated record, and how the local and the broker's copies of it are reconciled."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from pydantic import TypeAdapter

from agent.gallery.gallery import Gallery
from agent.gallery.membership import Membership
from agent.gallery.merge import merge_remote_person
from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import SiteSetting
from agent.gallery.store import GalleryStore
from agent.gallery.transaction import Transaction
from agent.storage.cipher import Cipher

type State = PersonState | SiteSetting


class Upload(NamedTuple):
    name: str
    record: bytes
    load_payload: Callable[[GalleryStore], bytes | None] | None = None
    """Returns None if the payload is no longer available."""


@dataclass
class Difference:
    """What it takes to make one subject equal on both sides. Each entry is a record's name."""

    erasures: list[str] = field(default_factory=list)
    """Delete the payload alone."""
    uploads: list[Upload] = field(default_factory=list)
    deletions: list[str] = field(default_factory=list)
    """Delete the record, and its payload."""
    downloads: list[str] = field(default_factory=list)
    merges: list[str] = field(default_factory=list)

    @property
    def signature(self) -> tuple[object, ...]:
        """Empty if there is no difference."""
        uploads = (upload[:2] for upload in self.uploads)
        return (*self.erasures, *uploads, *self.deletions, *self.downloads, *self.merges)


class Channel[Record](ABC):
    """Records are grouped by subject, such as a person, and only subjects that have changed are compared."""

    kind: ClassVar[bytes]
    """The first line of a record's plaintext."""
    adapter: TypeAdapter[Record]
    has_payloads: ClassVar[bool] = False
    has_states: ClassVar[bool] = False

    def __init__(self, gallery: Gallery, membership: Membership, matcher: str) -> None:
        self.gallery, self.catalog, self.membership, self.matcher = (
            gallery,
            gallery.catalog,
            membership,
            matcher,
        )
        self.cipher = Cipher(bytes.fromhex(membership.key))
        self.remote_records: dict[str, dict[str, Record]] = {}
        """By subject and name."""
        self.unmerged_records = OrderedDict[str, Record]()
        self.changed_subjects = OrderedDict.fromkeys(self.list_subjects())

    def encode_record(self, record: Record) -> bytes:
        return self.kind + b"\n" + self.adapter.dump_json(record, exclude_defaults=True)

    def decode_record(self, plaintext: bytes) -> Record | None:
        """Return None for a record of another kind. Raises `ValueError` if it is malformed."""
        kind, _, body = plaintext.partition(b"\n")
        return self.adapter.validate_json(body) if kind == self.kind else None

    def mark_changed(self, subject: str) -> None:
        self.changed_subjects[subject] = None

    def mark_urgent(self, subject: str) -> None:
        """Put a new change ahead of any backlog."""
        self.mark_changed(subject)
        self.changed_subjects.move_to_end(subject, last=False)

    @abstractmethod
    def list_subjects(self) -> Iterable[str]:
        """Return the subjects that the gallery holds."""

    @abstractmethod
    def get_subject(self, record: Record) -> str: ...

    @abstractmethod
    def compare_subject(self, subject: str, remote: Mapping[str, Record]) -> Difference:
        """Compare the gallery with the broker's records of `subject`, which are keyed by name."""

    def handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:  # noqa: B027
        """Mark the subjects that a change of the catalog affects."""

    def list_states(self, record: Record) -> Sequence[State]:
        """Return the states that `record` implies and the gallery does not yet include."""
        return ()

    def merge_record(self, transaction: Transaction, record: Record) -> None:
        for state in self.list_states(record):
            if isinstance(state, PersonState):
                merge_remote_person(transaction, state)
            else:
                transaction.merge_setting(state)

    def import_payloads(self, payloads: Mapping[str, tuple[Record, bytes]]) -> list[str]:
        """Store the `payloads`, which are keyed by name, and return the names of the invalid ones."""
        return []

    def is_included(self, state: State) -> bool:
        """Return whether merging `state` would leave the gallery unchanged."""
        if isinstance(state, PersonState):
            person = self.catalog.states.get(state.person_id)
            return person is not None and (person == state or person.merge_state(state) == person)
        setting = self.catalog.settings.get(state.key)
        return setting is not None and setting.merge_state(state) == setting
