"""Compares an image with the gallery, and returns scored candidates. It grants no access."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent.access.mirror_detector import MirrorDetector
from agent.access.window_monitor import WindowMonitor
from agent.config import RecognitionConfig
from agent.gallery.cache import GalleryCache, Reference, ReferenceSet
from agent.gallery.people import resolve_person
from agent.messages.state import ScannerWarning
from crossvein.arrays import Array
from crossvein.calibration import threshold_for
from crossvein.errors import InputError
from crossvein.preprocessing.finger import Finger, find_fingers, prepare_frame
from crossvein.profile import Profile
from crossvein.recognition import Template, compute_scores, create_template

log = logging.getLogger(__name__)

_RESCORED_CANDIDATE_COUNT = 6


class ScoredReference(NamedTuple):
    score: float
    reference: Reference
    probe_position: int


@dataclass(frozen=True)
class CandidateList:
    candidates: list[ScoredReference]
    """In descending order of score."""
    threshold: float
    is_complete: bool
    """False if some captures were not compared, because their templates are being rebuilt."""


class _Attempt(NamedTuple):
    frame: Array
    finger: Finger
    probe: Template
    reference_set: ReferenceSet
    candidate_list: CandidateList


class Recognizer:
    """Not thread-safe, except for `list_warnings`."""

    def __init__(self, config: RecognitionConfig, data_directory: Path) -> None:
        self.matcher, self.profile = config.matcher, config.load_profile()
        self._false_accept_rate = config.false_accept_rate
        self._window, self._mirror = WindowMonitor(data_directory), MirrorDetector(self.profile, self.matcher)
        self._last_attempt: _Attempt | None = None

    def find_candidates(
        self, gallery: GalleryCache, image: Array, claimed_person: str | None = None
    ) -> CandidateList:
        """Compare `image` with all references, or only with those of `claimed_person`, a name or an id.

        Raises `UnknownPersonError` and `UnusableImage`.
        """
        person_id, pending_count = None, gallery.pending_count
        if claimed_person is not None:
            person_id, pending_count = resolve_person(gallery.catalog, claimed_person).person_id, 0
            gallery.load_person(person_id)
        reference_set, frame = gallery.get_references(person_id), prepare_frame(image, self.profile)
        fingers = find_fingers(
            self._window.correct_frame(frame), self.profile, (2, 1, 3)[: self.profile.fingers]
        )
        probes = {position: create_template(finger, self.matcher) for position, finger in fingers.items()}
        # Counting the pending captures keeps the threshold from dropping during a rebuild.
        comparison_count = (len(reference_set.references) + pending_count) * len(probes)
        candidates = [
            ScoredReference(score, reference, position)
            for position, probe in probes.items()
            for score, reference in self._search_corrected(gallery, reference_set, probe)
        ]
        candidate_list = CandidateList(
            sorted(candidates, key=lambda candidate: -candidate.score),
            threshold_for(comparison_count, self._false_accept_rate),
            is_complete=not pending_count,
        )
        position = next(iter(fingers))
        self._last_attempt = _Attempt(
            frame, fingers[position], probes[position], reference_set, candidate_list
        )
        return candidate_list

    def observe_last_attempt(self) -> None:
        """Update the fixed pattern and the warnings. It is separate so that it delays no decision."""
        if self._last_attempt is None:
            return
        (frame, finger, probe, reference_set, result), self._last_attempt = self._last_attempt, None
        self._window.observe_presentation(frame, finger, probe)
        if any(candidate.score >= result.threshold for candidate in result.candidates):
            self._mirror.observe_acceptance()
        elif result.candidates:
            self._mirror.observe_rejection(
                self._window.correct_frame(frame),
                lambda mirrored: reference_set.search(mirrored)[0][0] >= result.threshold,
            )

    def list_warnings(self) -> list[ScannerWarning]:
        conditions: dict[ScannerWarning, bool] = {
            "dirty_window": self._window.needs_cleaning,
            "mirrored_scanner": self._mirror.is_mirrored,
        }
        return [warning for warning, is_active in conditions.items() if is_active]

    def _search_corrected(
        self, gallery: GalleryCache, reference_set: ReferenceSet, probe: Template
    ) -> list[tuple[float, Reference]]:
        """Search, and compare the best candidates again if they were enrolled through the fixed pattern."""
        results = reference_set.search(probe)
        for index, (_, reference) in enumerate(results[:_RESCORED_CANDIDATE_COUNT]):
            load_capture = partial(_load_capture, gallery, reference.capture_id)
            if corrected := self._window.correct_reference(reference.capture_id, self.matcher, load_capture):
                results[index] = float(compute_scores([corrected], probe)[0]), reference
        return results


def _load_capture(gallery: GalleryCache, capture_id: str) -> tuple[Array, Profile] | None:
    try:
        capture = gallery.gallery.load_capture(capture_id)
    except InputError as error:
        # The cached template still works, so a corrupt image must not lock anybody out.
        log.warning("%s", error)
        return None
    return capture and (capture[0], capture[1].profile)
