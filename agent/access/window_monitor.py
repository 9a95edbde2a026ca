"""Learns the scanner's fixed pattern from presentations, removes it, and reports a dirty window."""

import logging
from collections import deque
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from agent.gallery.pattern_file import read_fixed_pattern, write_fixed_pattern
from crossvein.arrays import Array
from crossvein.calibration import threshold_for
from crossvein.errors import UnusableImage
from crossvein.preprocessing.finger import Finger, find_fingers, prepare_frame
from crossvein.preprocessing.fixed_pattern import (
    FixedPattern,
    Residual,
    estimate_fixed_pattern,
    measure_residual,
)
from crossvein.profile import Profile
from crossvein.recognition import Template, compute_scores, create_template

log = logging.getLogger(__name__)

_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT, _MAX_SAMPLES_PER_FINGER = 12, 64, 16
_UPDATE_INTERVAL = 6
# Values of `FixedPattern.contrast`. Clean scanners stay below the first; 3 % mottle exceeds the second.
_MIN_CONTRAST, _DIRTY_CONTRAST = 0.0035, 0.008
# The window counts as cleaned after this many consecutive frames without the pattern.
_CLEAN_FRAME_COUNT, _MIN_PRESENCE = 3, 0.3
_MAX_CACHED_REFERENCES = 1000
# Fingers are told apart with the one matcher that a fixed pattern does not mislead.
_GROUPING_MATCHER = "elastic"


class _Sample(NamedTuple):
    finger_id: int
    template: Template
    residual: Residual


class WindowMonitor:
    """Not thread-safe. Samples stay in memory; only the pattern is stored, under the gallery's key."""

    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory
        self.pattern = read_fixed_pattern(data_directory)
        self._samples: deque[_Sample] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._finger_ids = count()
        self._new_sample_count = self._clean_frame_count = 0
        self._corrected_references: dict[str, Template | None] = {}

    @property
    def needs_cleaning(self) -> bool:
        return (pattern := self.pattern) is not None and pattern.contrast >= _DIRTY_CONTRAST

    def correct_frame(self, frame: Array) -> Array:
        """Remove the pattern from a result of `prepare_frame`."""
        return self.pattern.remove_from(frame) if self.pattern else frame

    def correct_reference(
        self, capture_id: str, matcher: str, load_capture: Callable[[], tuple[Array, Profile] | None]
    ) -> Template | None:
        """Return the template of a stored capture without the pattern, or None if it does not contain it."""
        if self.pattern is None:
            return None
        if capture_id not in self._corrected_references:
            if len(self._corrected_references) >= _MAX_CACHED_REFERENCES:
                del self._corrected_references[next(iter(self._corrected_references))]
            capture = load_capture()
            self._corrected_references[capture_id] = capture and _extract_corrected(
                self.pattern, *capture, matcher
            )
        return self._corrected_references[capture_id]

    def observe_presentation(self, frame: Array, finger: Finger, template: Template) -> None:
        """Learn from a presentation's uncorrected `frame`, and the `finger` and `template` found in it."""
        if self.pattern:
            is_clean = self.pattern.measure_presence(frame) < _MIN_PRESENCE
            self._clean_frame_count = self._clean_frame_count + 1 if is_clean else 0
            if self._clean_frame_count >= _CLEAN_FRAME_COUNT:
                self._samples.clear()
                self._set_pattern(None)
        if template.matcher != _GROUPING_MATCHER:
            template = create_template(finger, _GROUPING_MATCHER)
        self._add_sample(template, measure_residual(frame, finger.outline, finger.origin))
        self._new_sample_count += 1
        if len(self._samples) >= _MIN_SAMPLE_COUNT and self._new_sample_count >= _UPDATE_INTERVAL:
            self._update_pattern()

    def _add_sample(self, template: Template, residual: Residual) -> None:
        if self._samples and self._samples[0].residual.values.shape != residual.values.shape:
            self._samples.clear()
        scores = compute_scores([sample.template for sample in self._samples], template)
        is_known = scores.max(initial=0) >= threshold_for(len(scores), 1e-2)
        finger_id = self._samples[int(scores.argmax())].finger_id if is_known else next(self._finger_ids)
        indices = [index for index, sample in enumerate(self._samples) if sample.finger_id == finger_id]
        if len(indices) >= _MAX_SAMPLES_PER_FINGER:
            del self._samples[indices[0]]
        self._samples.append(_Sample(finger_id, template, residual))

    def _update_pattern(self) -> None:
        self._new_sample_count = 0
        residuals_by_finger: dict[int, list[Residual]] = {}
        for sample in self._samples:
            residuals_by_finger.setdefault(sample.finger_id, []).append(sample.residual)
        if pattern := estimate_fixed_pattern(list(residuals_by_finger.values())):
            self._set_pattern(pattern if pattern.contrast >= _MIN_CONTRAST else None)

    def _set_pattern(self, pattern: FixedPattern | None) -> None:
        if pattern is self.pattern:
            return
        needed_cleaning, self.pattern, self._clean_frame_count = self.needs_cleaning, pattern, 0
        self._corrected_references.clear()
        if self.needs_cleaning and not needed_cleaning:
            log.warning("every image contains the same pattern: clean the scanner's window and lens")
        write_fixed_pattern(self._data_directory, pattern)


def _extract_corrected(
    pattern: FixedPattern, image: Array, profile: Profile, matcher: str
) -> Template | None:
    frame = prepare_frame(image, profile)
    if pattern.measure_presence(frame) < _MIN_PRESENCE:
        return None
    try:
        return create_template(find_fingers(pattern.remove_from(frame), profile, [2])[2], matcher)
    except UnusableImage:
        return None
