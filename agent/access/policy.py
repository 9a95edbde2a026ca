"""Decides whether a recognised person is admitted."""

import time
from collections.abc import Callable

from agent.access.recognizer import CandidateList
from agent.config import Config
from agent.errors import StorageError
from agent.gallery.catalog import Catalog
from agent.gallery.conflicts import share_finger
from agent.gallery.gallery import Gallery
from agent.gallery.person_state import PersonState
from agent.gallery.revocations import RevocationCache
from agent.gallery.schedule import is_open
from agent.gallery.site_settings import SiteSetting, format_schedule_key
from agent.messages.names import normalize_name
from agent.messages.people import GroupSchedule
from agent.messages.times import to_unix_time

# If two people reach the threshold, the best score must exceed the other by this much.
MIN_SCORE_MARGIN = 2.0
DENIAL_MESSAGES = {
    "nobody_enrolled": "the gallery has no usable capture to compare with",
    "rebuilding": "not all enrolled fingers can be matched yet, as their templates are being rebuilt",
    "ambiguous": "the finger matches two people",
    "not_admitted": "this scanner does not admit that person",
    "suspended": "that person is suspended",
    "outside_validity": "that person's access has not begun, or has ended",
    "outside_schedule": "that person is not admitted at this time",
    "clock_untrusted": "that person's access depends on the time, and this scanner's clock has not been set",
    "verify_only": "this scanner only verifies",
    "simulated_enrolment": "that finger was enrolled in a simulation",
    "awaiting_site": "that finger was restored from a backup, and its site has not been reached since",
    "excluded": "this scanner has been excluded from its site",
}
# A clock that is this far behind a person's enrolment is wrong.
_MAX_CLOCK_SKEW_S = 86_400


class AccessPolicy:
    """Denial reasons are keys of `DENIAL_MESSAGES`. `clock` returns Unix time."""

    def __init__(
        self,
        config: Config,
        is_live: bool,
        revocations: RevocationCache,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._allows_identification, self._is_live = config.access.identify, is_live
        self._revocations, self._clock, self._scanner_id = revocations, clock, config.id
        groups = config.access.groups
        self._groups = None if groups is None else {normalize_name(group).casefold() for group in groups}

    def get_mode_denial_reason(self, claimed_person: str | None) -> str | None:
        """Return why no comparison may be made for this attempt, or None."""
        return "verify_only" if claimed_person is None and not self._allows_identification else None

    def is_excluded(self, catalog: Catalog) -> bool:
        return catalog.is_excluded or self._revocations.is_excluded

    def get_denial_reason(self, gallery: Gallery, candidate_list: CandidateList) -> str | None:
        """Return why the best candidate, which has reached the threshold, is not admitted; or None.

        Raises `StorageError` if a schedule that might apply is corrupt.
        """
        catalog, (capture_id, metadata, _) = gallery.catalog, candidate_list.candidates[0].reference
        person = self._revocations.apply_to_person(catalog.people[metadata.person_id])
        if self.is_excluded(catalog):
            return "excluded"
        if _is_ambiguous(catalog, candidate_list):
            return "ambiguous"
        if any(capture_id in capture_ids for capture_ids in catalog.awaited_captures.values()):
            return "awaiting_site"
        # Anybody can render and print a simulated finger.
        if self._is_live and metadata.scanner.origin == "simulated":
            return "simulated_enrolment"
        if person.removal or capture_id in person.removed_captures:
            return "not_admitted"
        if person.is_suspended:
            return "suspended"
        if self._groups is not None and self._groups.isdisjoint(person.groups):
            return "not_admitted"
        return self._get_time_denial_reason(gallery, person, metadata.enrolled_at)

    def _get_time_denial_reason(self, gallery: Gallery, person: PersonState, enrolled_at: str) -> str | None:
        schedules, start, end = (
            self._list_applicable_schedules(gallery, person),
            person.valid_from,
            person.valid_until,
        )
        if not (schedules or start or end):
            return None
        now = self._clock()
        if not gallery.clock.is_trusted() or now < to_unix_time(enrolled_at) - _MAX_CLOCK_SKEW_S:
            return "clock_untrusted"
        # The last second of the period is included.
        if (start and now < to_unix_time(start)) or (end and now >= to_unix_time(end) + 1):
            return "outside_validity"
        if schedules and not any(all(is_open(schedule, now) for schedule in group) for group in schedules):
            return "outside_schedule"
        return None

    def _list_applicable_schedules(self, gallery: Gallery, person: PersonState) -> list[list[GroupSchedule]]:
        """Return the schedules of each of the person's groups. Unless there is none, one must be open."""
        groups = [group for group in person.groups if self._groups is None or group in self._groups]
        if groups and gallery.catalog.has_corrupt_settings:
            raise StorageError("a schedule may be corrupt; run `crossvein check`")
        schedules = [self._find_schedules(gallery, group) for group in groups]
        # Where groups grant access, one without a schedule always grants it. Elsewhere it grants nothing.
        return [] if self._groups is not None and not all(schedules) else list(filter(None, schedules))

    def _find_schedules(self, gallery: Gallery, group: str) -> list[GroupSchedule]:
        """Return the group's schedules for this scanner, or else those for all scanners."""
        catalog = gallery.catalog
        for scanner in (*filter(None, (gallery.scanner_id, self._scanner_id, catalog.scanner_name)), None):
            key = format_schedule_key(group, scanner)
            setting = self._revocations.apply_to_setting(catalog.settings.get(key, SiteSetting(key)))
            if schedules := setting.list_schedules():
                return schedules
        return []


def _is_ambiguous(catalog: Catalog, candidate_list: CandidateList) -> bool:
    best, *others = candidate_list.candidates
    person_id = best.reference.metadata.person_id
    return any(
        (other_id := other.reference.metadata.person_id) != person_id
        and (other.score >= best.score - MIN_SCORE_MARGIN or share_finger(catalog, person_id, other_id))
        for other in others
        if other.score >= candidate_list.threshold
    )
