"""The exceptions of the recognition library."""

from enum import StrEnum


class InputError(ValueError):
    """An invalid file, name or setting. The message is one line, addressed to the user."""


class Reason(StrEnum):
    """The cause of a failure to acquire."""

    NO_FINGER = "no_finger"
    TOO_DARK = "too_dark"
    OVER_EXPOSED = "over_exposed"
    MOVED = "moved"
    TOO_LITTLE_DETAIL = "too_little_detail"

    @property
    def advice(self) -> str:
        """The cause and its remedy, addressed to the capture subject."""
        return _ADVICE[self]


_ADVICE = {
    Reason.NO_FINGER: "no finger in view: lay one finger flat, with both of its sides in the picture",
    Reason.TOO_DARK: "too dark: give more light or a longer exposure",
    Reason.OVER_EXPOSED: "over-exposed: give less light or a shorter exposure",
    Reason.MOVED: "the finger moved: hold it still",
    Reason.TOO_LITTLE_DETAIL: "too little detail: press less, show more of the finger, check the focus",
}


class UnusableImage(Exception):
    """A failure to acquire: no template can be extracted from the image. `reason` is the cause."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return self.reason.advice


def format_extra_hint(extra: str) -> str:
    """Return how to install the optional dependencies `extra`. Reinstalling drops those that it omits."""
    return f"in the checkout, run uv tool install --python 3.14 '.[{extra}]', with your other extras"
