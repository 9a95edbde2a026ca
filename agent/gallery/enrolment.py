"""The rules that a set of samples must pass before it opens a door, and its storage."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from agent.gallery import edits
from agent.gallery.cache import GalleryCache, ReferenceSet
from agent.gallery.capture import (
    CachedTemplate,
    CaptureMetadata,
    CaptureSource,
    SerializedCapture,
    decode_png,
    encode_png,
)
from agent.gallery.catalog import Catalog
from agent.gallery.people import (
    NameTakenError,
    UnknownPersonError,
    describe_person,
    find_namesakes,
    get_simulation_key,
    list_fingers,
    resolve_finger,
    resolve_person,
    summarize_people,
)
from agent.gallery.person_state import PersonState, generate_id
from agent.gallery.register import EMPTY_REGISTER
from agent.gallery.transaction import Transaction
from agent.messages.decision import format_timestamp
from agent.messages.limits import DEFAULT_FINGER
from agent.messages.names import normalize_groups, normalize_name
from agent.messages.requests import Operation, OperationResult
from crossvein.arrays import Array
from crossvein.calibration import DEFAULT_FALSE_ACCEPT_RATE, threshold_for
from crossvein.errors import InputError
from crossvein.image import downscale_sample
from crossvein.preprocessing.finger import find_finger
from crossvein.preprocessing.fixed_pattern import FixedPattern
from crossvein.preprocessing.quality import measure_quality
from crossvein.profile import DEFAULT_PROFILE, Profile
from crossvein.recognition import Template, compute_scores, create_template

MAX_CAPTURES_PER_FINGER = 200
LEGACY_ENROLMENT_NOTE = (
    "A scanner that still runs release 0.1 receives new enrolments only when it is upgraded."
)
WINDOW_ADVICE = "if it is the same finger, clean the scanner's window"
# A good set shows the finger in different poses, so its own samples may agree less than a door requires.
_AGREEMENT_RATE_FACTOR = 10


class EnrolmentError(InputError):
    pass


class EnrolmentCancelledError(Exception):
    pass


class CancellationToken:
    """Decides between a cancellation and a commit on another thread: whichever comes first wins."""

    def __init__(self) -> None:
        self._decided = threading.Lock()

    def cancel(self) -> bool:
        """Return False if it is too late."""
        return self._decided.acquire(blocking=False)

    def begin_commit(self) -> None:
        if not self._decided.acquire(blocking=False):
            raise EnrolmentCancelledError


@dataclass(frozen=True)
class EnrolmentSample:
    name: str
    """What an error message calls it."""
    image: Array
    template: Template
    profile: Profile
    quality: float
    pattern: FixedPattern | None = None
    """The scanner's fixed pattern. It was removed for `template`, and is still in `image`."""

    @classmethod
    def from_image(
        cls,
        name: str,
        image: Array,
        matcher: str,
        profile: Profile = DEFAULT_PROFILE,
        pattern: FixedPattern | None = None,
    ) -> EnrolmentSample:
        """Raises `UnusableImage`."""
        image = downscale_sample(image)
        finger = find_finger(image, profile, pattern=pattern)
        return cls(
            name, image, create_template(finger, matcher), profile, measure_quality(finger.surface), pattern
        )

    def serialize_capture(self, target: EnrolmentTarget, source: CaptureSource) -> SerializedCapture:
        simulation_key = target.simulation_key if source.origin == "simulated" else None
        source = replace(
            source, profile=self.profile.model_dump(exclude_defaults=True), simulation_key=simulation_key
        )
        metadata = CaptureMetadata(target.person_id, target.finger, format_timestamp(), source)
        template = CachedTemplate(self.template.matcher, self.template.version, self.template.to_bytes())
        return SerializedCapture(generate_id(), metadata, encode_png(self.image), template)


class EnrolmentTarget(NamedTuple):
    """Whose finger is enrolled. It is fixed before any sample is acquired."""

    person_id: str
    name: str
    finger: str
    is_new_person: bool
    simulation_key: str

    def owns_capture(self, metadata: CaptureMetadata) -> bool:
        return (metadata.person_id, metadata.finger) == (self.person_id, self.finger)


def resolve_target(catalog: Catalog, operation: Operation) -> EnrolmentTarget:
    """Return the target of an `enroll` operation, and validate its groups and dates.

    Without `add_finger`, an enrolled name is accepted only with one of its fingers, which the samples must
    then match. Raises `NameTakenError`, `UnknownPersonError` and other subclasses of `InputError`.
    """
    name, finger = normalize_name(operation.person or ""), operation.finger or DEFAULT_FINGER
    namesakes = find_namesakes(catalog, name)
    if operation.add_finger or name in catalog.states or any(person.name == name for person in namesakes):
        person = resolve_person(catalog, name)
    else:
        edits.check_name_available(catalog, name)
        person = PersonState(generate_id(), EMPTY_REGISTER.write_value(name))
    fingers, is_new_person = list_fingers(catalog, person.person_id), person.person_id not in catalog.people
    finger = resolve_finger(fingers, finger)
    if not (is_new_person or operation.add_finger or finger in fingers):
        raise NameTakenError(
            f"{describe_person(person)} is enrolled already. For another finger of that person give"
            " --add-finger; for another person, use another name"
        )
    normalize_groups([*person.groups, *(operation.groups or ())])
    edits.apply_validity(person, operation.valid_from, operation.valid_until)
    return EnrolmentTarget(
        person.person_id, person.name, finger, is_new_person, get_simulation_key(catalog, person)
    )


def check_capture_count(capture_count: int) -> None:
    if capture_count > MAX_CAPTURES_PER_FINGER:
        raise EnrolmentError(
            f"a finger can have at most {MAX_CAPTURES_PER_FINGER} captures, not {capture_count}"
        )


def is_same_finger(references: Sequence[Template], probe: Template, false_accept_rate: float) -> bool:
    return bool(compute_scores(references, probe).max() >= threshold_for(len(references), false_accept_rate))


def get_agreement_rate(false_accept_rate: float) -> float:
    """Return the rate at which the samples of one enrolment are compared with each other."""
    return _AGREEMENT_RATE_FACTOR * false_accept_rate


def check_enrolment_rules(
    cache: GalleryCache,
    target: EnrolmentTarget,
    probes: Sequence[tuple[str, Template]],
    false_accept_rate: float,
    references: ReferenceSet,
    descriptions: dict[str, str] | None = None,
) -> None:
    """Raise `EnrolmentError` unless the named `probes` are one finger: the target's, and nobody else's.

    `references` are searched for duplicates; `descriptions` names those that are not stored, by capture id.
    """
    stored_ids = list_fingers(cache.catalog, target.person_id).get(target.finger, [])
    check_capture_count(len(stored_ids) + len(probes))
    for name, probe in probes:
        for capture_id, metadata, _ in references.find_duplicates(
            probe, false_accept_rate, target.owns_capture
        ):
            if description := (descriptions or {}).get(capture_id):
                raise EnrolmentError(f"{name} shows the same finger as {description}")
            owner = cache.catalog.people[metadata.person_id].name
            raise EnrolmentError(f"{name} is already enrolled, for {owner!r} (finger {metadata.finger!r})")
    own_references = cache.get_references(target.person_id).references
    stored = [reference.template for reference in own_references if target.owns_capture(reference.metadata)]
    if stored_ids and not stored:
        raise EnrolmentError(f"no stored capture of {target.finger!r} is usable; remove that finger first")
    if stored:
        # A namesake must not pass as the enrolled person more easily than at a door.
        linked = [probe for _, probe in probes if is_same_finger(stored, probe, false_accept_rate)]
    else:
        linked = [probes[0][1]]
    if unlinked_names := _find_unlinked(stored, linked, probes, get_agreement_rate(false_accept_rate)):
        raise EnrolmentError(
            f"{unlinked_names}: not the finger that {target.name!r} enrolled as {target.finger!r}."
            " For another finger of that person give --add-finger and its own --finger;"
            " for another person, use another name"
            if stored_ids
            else f"the captures disagree: {unlinked_names}: not the same finger as {probes[0][0]};"
            f" {WINDOW_ADVICE}"
        )


def store_person(transaction: Transaction, target: EnrolmentTarget, operation: Operation) -> None:
    """Create the target's person if new, add the operation's groups and dates, and audit the enrolment."""
    catalog = transaction.catalog
    if target.is_new_person:
        edits.check_name_available(catalog, target.name, target.person_id)
        if target.person_id not in catalog.states:
            transaction.merge_person(PersonState(target.person_id, EMPTY_REGISTER.write_value(target.name)))
    if not (person := catalog.people.get(target.person_id)):
        raise UnknownPersonError(f"{target.name!r} has been removed during this enrolment")
    transaction.record_event("enroll", person, target.finger)
    if not set(normalize_groups(operation.groups or ())) <= set(person.groups):
        person = edits.set_groups(transaction, person, [*person.groups, *(operation.groups or ())])
    if operation.valid_from is not None or operation.valid_until is not None:
        edits.set_validity(transaction, person, operation.valid_from, operation.valid_until)


def enroll_finger(
    cache: GalleryCache,
    operation: Operation,
    samples: Sequence[EnrolmentSample],
    source: CaptureSource,
    actor: str = "command",
    *,
    false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE,
    target: EnrolmentTarget | None = None,
    check_sample: EnrolmentSample | None = None,
    token: CancellationToken | None = None,
) -> OperationResult:
    """Store all of `samples` or none, in a gallery that exists.

    `check_sample` is a further presentation, which must match what is read back from the file. Raises
    `EnrolmentError`, `EnrolmentCancelledError`, and what `resolve_target` raises.
    """
    gallery, catalog = cache.gallery, cache.catalog
    probes = [(sample.name, sample.template) for sample in samples]
    while True:
        cache.load_all()
        # The write lock is held through the checks, so that two concurrent enrolments cannot both pass them.
        with gallery.edit(actor) as transaction:
            if cache.pending_count:
                continue
            target = target or resolve_target(catalog, operation)
            notes = edits.describe_new_groups(catalog, operation.groups or ())
            check_enrolment_rules(cache, target, probes, false_accept_rate, cache.get_references())
            store_person(transaction, target, operation)
            captures = [sample.serialize_capture(target, source) for sample in samples]
            for capture in captures:
                transaction.add_capture(capture)
            if check_sample:
                _verify_stored_captures(transaction, captures, check_sample, false_accept_rate)
            if token:
                token.begin_commit()
        break
    (summary,) = summarize_people(gallery, cache.matcher, [catalog.people[target.person_id]])
    return OperationResult(
        person=summary,
        is_new_person=target.is_new_person,
        finger=target.finger,
        capture_count=summary.fingers[target.finger],
        notes=[*notes, *[LEGACY_ENROLMENT_NOTE] * catalog.has_legacy_scanners],
    )


def _find_unlinked(
    stored: Sequence[Template],
    linked: Sequence[Template],
    probes: Sequence[tuple[str, Template]],
    rate: float,
) -> str:
    """Return the names of the `probes` that no chain of matches connects to `linked`."""
    threshold = threshold_for(len(stored) + len(probes) - 1, rate)
    unlinked = [(name, probe) for name, probe in probes if probe not in linked]
    linked = [*stored, *linked] if linked else []
    while linked and unlinked:
        linked = [probe for _, probe in unlinked if compute_scores(linked, probe).max() >= threshold]
        unlinked = [(name, probe) for name, probe in unlinked if probe not in linked]
    return ", ".join(name for name, _ in unlinked)


def _verify_stored_captures(
    transaction: Transaction, captures: Sequence[SerializedCapture], sample: EnrolmentSample, rate: float
) -> None:
    images = [decode_png(transaction.store.get_png(capture.capture_id) or b"") for capture in captures]
    templates = [
        create_template(find_finger(image, sample.profile, pattern=sample.pattern), sample.template.matcher)
        for image in images
    ]
    if not is_same_finger(templates, sample.template, rate):
        raise EnrolmentError("the last presentation does not match the others")
