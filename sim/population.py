"""The sequence of presentations at a simulated scanner."""

import contextlib
import itertools
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from crossvein.errors import InputError
from sim.anatomy import FINGERS, FingerModel, create_finger
from sim.live import SimulatedCamera, SimulatedPresentation
from sim.scanner import NAMED_SCANNERS, load_scanner

MAX_PENDING_PRESENTATIONS = 10
_AUTOMATIC_RESUME_DELAY_S = 120
_EMPTY_PRESENTATION = SimulatedPresentation(None, away_frames=3)
# Longer than the default `capture.settle_timeout_s`, so that a detected finger always gets a decision.
_MAX_REST_FRAMES = 110
_ENROLMENT_ROLLS_DEG = (0, 25, -25)


def create_named_finger(seed: int, person: str, finger: str) -> FingerModel:
    """Return the synthetic finger that `person` and `finger` identify under `seed`."""
    if finger not in FINGERS:
        person, finger = f"{person}\n{finger}", FINGERS[0]
    return create_finger(seed, zlib.crc32(person.encode()), finger)


class SimulatedPopulation:
    """Presents requested fingers first, then a pinned one, and otherwise the automatic sequence.

    With `automatic`, that sequence is two enrolled fingers and then an impostor, repeatedly.
    `list_enrolled_fingers` returns (person, finger) pairs, and is called on the camera's thread.
    """

    def __init__(
        self,
        scanner_name: str,
        seed: int = 0,
        list_enrolled_fingers: Callable[[], Sequence[tuple[str, str]]] = tuple,
        automatic: bool = True,
        fps: float = 30,
    ) -> None:
        self.scanner_name = scanner_name
        self.is_paused = False
        """While True, only requested fingers are presented."""
        self.camera = SimulatedCamera(load_scanner(scanner_name), self._generate_presentations(), seed, fps)
        self.device = self.camera.create_device(Path(scanner_name).stem)
        self._scanner_names = list(dict.fromkeys([*NAMED_SCANNERS, scanner_name]))
        self._seed, self._list_enrolled_fingers = seed, list_enrolled_fingers
        self._impostor_ids, self._request_ids = itertools.count(), itertools.count(1)
        self._requested: deque[SimulatedPresentation] = deque()
        self._pinned: Iterator[SimulatedPresentation] | None = None
        self._automatic = self._generate_automatic() if automatic else itertools.repeat(_EMPTY_PRESENTATION)
        self._automatic_resumes_at = 0.0

    @property
    def pending_count(self) -> int:
        """The number of requested presentations that are queued or in progress."""
        return len(self._requested)

    def list_scanners(self) -> list[str]:
        """Return the named scanners, and the configured scanner file if there is one."""
        return self._scanner_names

    def present_finger(self, person: str | None, finger: str, scanner_name: str) -> str:
        """Queue one presentation, an impostor's if `person` is None, and suspend automatic presentations.

        Return its unique label, which becomes the `source` of its frames. Raise `InputError` if
        `MAX_PENDING_PRESENTATIONS` are pending.
        """
        if self.pending_count >= MAX_PENDING_PRESENTATIONS:
            raise InputError(f"{MAX_PENDING_PRESENTATIONS} presentations are already pending")
        presentation = self._create_presentation(person, finger)
        label = f"{presentation.label} #{next(self._request_ids)}"
        self._requested.append(replace(presentation, label=label, scanner=load_scanner(scanner_name)))
        self.scanner_name = scanner_name
        self._automatic_resumes_at = time.monotonic() + _AUTOMATIC_RESUME_DELAY_S
        return label

    def pin_motionless_finger(self) -> None:
        """Keep one finger at rest for long enough to check the lights."""
        presentation = self._create_presentation(None, FINGERS[0])
        self._pinned = itertools.repeat(
            replace(
                presentation, away_frames=0, arrive_frames=0, rest_frames=9000, leaves_after_capture=False
            )
        )

    @contextlib.contextmanager
    def pin_finger(self, person: str, finger: str) -> Iterator[None]:
        """Present this finger repeatedly within the block: flat, then rolled to each side in turn."""
        presentation = self._create_presentation(person, finger)
        self._pinned = itertools.cycle(
            [replace(presentation, visit=1, roll_deg=roll) for roll in _ENROLMENT_ROLLS_DEG]
        )
        try:
            yield
        finally:
            self._pinned = None

    def _generate_presentations(self) -> Iterator[SimulatedPresentation]:
        while True:
            if self._requested:
                yield self._requested[0]
                self._requested.popleft()
            elif source := self._get_active_source():
                yield replace(next(source), is_cancelled=partial(self._is_preempted, source))
            else:
                yield _EMPTY_PRESENTATION

    def _get_active_source(self) -> Iterator[SimulatedPresentation] | None:
        """Return the source of unrequested presentations, or None if there must be none now."""
        if self._requested or self.is_paused:
            return None
        return self._pinned or (self._automatic if time.monotonic() > self._automatic_resumes_at else None)

    def _is_preempted(self, source: Iterator[SimulatedPresentation]) -> bool:
        return self._get_active_source() is not source

    def _create_presentation(self, person: str | None, finger: str) -> SimulatedPresentation:
        # No enrolled name contains a line break.
        name = person or f"\nstranger {next(self._impostor_ids)}"
        return SimulatedPresentation(
            create_named_finger(self._seed, name, finger),
            f"presented: {person or 'an impostor'}",
            rest_frames=_MAX_REST_FRAMES,
            leaves_after_capture=True,
        )

    def _generate_automatic(self) -> Iterator[SimulatedPresentation]:
        for cycle in itertools.count():
            for index in range(2 * cycle, 2 * cycle + 2):
                if fingers := self._list_enrolled_fingers():
                    yield self._create_presentation(*fingers[index % len(fingers)])
            yield self._create_presentation(None, FINGERS[cycle % len(FINGERS)])
