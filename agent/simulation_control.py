"""The controls that a simulated scanner offers to operations and to the web page."""

from contextlib import AbstractContextManager
from typing import Protocol


class SimulationControl(Protocol):
    is_paused: bool
    """While True, only the fingers requested with `present_finger` are presented."""

    @property
    def pending_count(self) -> int:
        """The number of requested presentations that are queued or in progress."""

    @property
    def scanner_name(self) -> str:
        """The simulated scanner in use."""

    def list_scanners(self) -> list[str]:
        """Return the names that `present_finger` accepts as `scanner_name`."""

    def present_finger(self, person: str | None, finger: str, scanner_name: str) -> str:
        """Queue one presentation, an impostor's if `person` is None. It precedes a pinned finger.

        Return its unique label, the `source` of its decision. Raise `InputError` if the queue is full.
        """

    def pin_finger(self, person: str, finger: str) -> AbstractContextManager[None]:
        """Present this finger repeatedly within the block: flat, then rolled to each side in turn."""
