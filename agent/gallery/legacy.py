"""Converts release 0.1's name-keyed data, from a gallery, a backup or the broker, to people with ids."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from agent.gallery.capture import CaptureHeader, CaptureMetadata, CaptureSource
from agent.gallery.legacy_link import LegacyLink, format_write_id
from agent.gallery.person_state import PersonState, Removal
from agent.gallery.register import Register

Generation = Annotated[int, Field(ge=0, le=10_000)]


class LegacyNameState(NamedTuple):
    generation: Generation = 0
    """How often the name has been removed. A capture of an earlier generation is revoked."""
    version: int = 0
    groups: tuple[str, ...] = ()

    def includes(self, other: LegacyNameState) -> bool:
        """Return whether release 0.1 would leave this unchanged when it merges `other`."""
        return self[:2] > other[:2] or (self[:2] == other[:2] and set(self.groups) <= set(other.groups))


@dataclass(frozen=True)
class LegacyLabel:
    person: str
    finger: str
    enrolled_at: str
    scanner: CaptureSource
    generation: Generation = 0

    @property
    def pseudonym(self) -> str:
        return compute_pseudonym(self.person)

    def to_metadata(self, person_id: str) -> CaptureMetadata:
        return CaptureMetadata(person_id, self.finger, self.enrolled_at, self.scanner, self.person)


LABEL_ADAPTER = TypeAdapter(LegacyLabel)
LEGACY_HEADER_ADAPTER = TypeAdapter[CaptureHeader[LegacyLabel]](CaptureHeader[LegacyLabel])


def compute_pseudonym(name: str) -> str:
    return hashlib.sha256(f"crossvein person {name}".encode()).hexdigest()[:32]


def derive_person_id(scope: str | None, pseudonym: str, generation: int) -> str:
    """Return the same id on every replica that shares `scope`: a site's id, or a capture's."""
    return hashlib.sha256(f"crossvein person id {scope} {pseudonym} {generation}".encode()).hexdigest()[:32]


def convert_name_state(site: str | None, pseudonym: str, name_state: LegacyNameState) -> list[PersonState]:
    """Return a tombstone for each earlier generation, and last the current generation, without a name."""
    generation, version, groups = name_state
    tombstones = [
        PersonState(
            derive_person_id(site, pseudonym, earlier),
            removal=Removal.ANONYMISE_AUDIT,
            legacy=LegacyLink(site, pseudonym, earlier),
        )
        for earlier in range(generation)
    ]
    current = PersonState(
        derive_person_id(site, pseudonym, generation),
        group_sets=Register(((format_write_id(version, groups), groups),) if version else ()),
        legacy=LegacyLink(site, pseudonym, generation, version, groups),
    )
    return [*tombstones, current]


def create_name_register(name: str) -> Register[str]:
    return Register((("legacy", name),))


def convert_gallery(
    site: str | None, name_states: Mapping[str, LegacyNameState], labels: Mapping[str, LegacyLabel]
) -> tuple[list[PersonState], dict[str, CaptureMetadata]]:
    """Return the people and each capture's metadata. `name_states` is keyed by pseudonym, `labels` by id."""
    capture_ids = defaultdict[str, list[str]](list)
    for capture_id, label in labels.items():
        capture_ids[label.pseudonym].append(capture_id)
    people, metadata = list[PersonState](), dict[str, CaptureMetadata]()
    for pseudonym in {**capture_ids, **name_states}:
        own_ids = capture_ids.get(pseudonym, [])
        generations = (LegacyNameState(labels[capture_id].generation) for capture_id in own_ids)
        name_state = max((name_states.get(pseudonym, LegacyNameState()), *generations))
        *tombstones, current = convert_name_state(site, pseudonym, name_state)
        people += tombstones
        if own_ids := [key for key in own_ids if labels[key].generation == name_state.generation]:
            first_id = min(own_ids, key=lambda capture_id: (labels[capture_id].enrolled_at, capture_id))
            # Outside a site, only a shared capture shows that two galleries hold the same person.
            person_id = derive_person_id(site or first_id, pseudonym, name_state.generation)
            people.append(
                replace(current, person_id=person_id, names=create_name_register(labels[first_id].person))
            )
            metadata |= {capture_id: labels[capture_id].to_metadata(person_id) for capture_id in own_ids}
        elif site and name_state.version:
            people.append(current)
    return people, metadata
