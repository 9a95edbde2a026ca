"""Detects a scanner whose images are mirrored relative to the gallery's captures."""

import logging
from collections import deque
from collections.abc import Callable

import numpy as np

from crossvein.arrays import Array
from crossvein.errors import UnusableImage
from crossvein.preprocessing.finger import find_fingers
from crossvein.profile import Profile
from crossvein.recognition import Template, create_template

log = logging.getLogger(__name__)

_HISTORY_LENGTH = 50
# One mirrored match occurs by chance as often as a false accept.
_MIN_MATCH_COUNT = 2


class MirrorDetector:
    """Tests whether rejected presentations would match if mirrored. It never changes a decision."""

    def __init__(self, profile: Profile, matcher: str) -> None:
        self._profile, self._matcher = profile, matcher
        self._mirrored_matches: deque[bool] = deque(maxlen=_HISTORY_LENGTH)

    @property
    def is_mirrored(self) -> bool:
        return self._mirrored_matches.count(True) >= _MIN_MATCH_COUNT

    def observe_acceptance(self) -> None:
        self._mirrored_matches.append(False)

    def observe_rejection(self, frame: Array, matches_gallery: Callable[[Template], bool]) -> None:
        """Mirror `frame`, a result of `prepare_frame` that matched nobody, and test it on the gallery."""
        was_mirrored = self.is_mirrored
        try:
            finger = find_fingers(np.fliplr(frame).copy(), self._profile, [2])[2]
        except UnusableImage:
            return
        self._mirrored_matches.append(matches_gallery(create_template(finger, self._matcher)))
        if self.is_mirrored and not was_mirrored:
            log.warning(
                "rejected fingers match when mirrored: set `mirrored = %s` in this scanner's profile",
                str(not self._profile.mirrored).lower(),
            )
