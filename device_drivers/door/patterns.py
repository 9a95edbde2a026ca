"""The LED and buzzer pattern of each feedback signal."""

from enum import StrEnum
from typing import NamedTuple


class FeedbackSignal(StrEnum):
    READY = "ready"
    ACCEPTED = "accepted"
    REFUSED = "refused"
    TRY_AGAIN = "try_again"
    FAULT = "fault"


class FeedbackOutputs(NamedTuple):
    green: bool = False
    red: bool = False
    buzzer: bool = False


class Pattern(NamedTuple):
    steps: list[tuple[FeedbackOutputs, float]]
    """Output states, each with its duration in seconds."""
    repeats: bool = False


OUTPUTS_OFF = FeedbackOutputs()
_GREEN, _RED, _BOTH = FeedbackOutputs(green=True), FeedbackOutputs(red=True), FeedbackOutputs(True, True)

# The rhythms differ as well as the colours, for people who cannot tell red from green.
PATTERNS = {
    FeedbackSignal.READY: Pattern([(_GREEN, 0.1), (OUTPUTS_OFF, 1.9)], repeats=True),
    FeedbackSignal.ACCEPTED: Pattern([(_GREEN._replace(buzzer=True), 0.15), (_GREEN, 1.85)]),
    FeedbackSignal.REFUSED: Pattern([(_RED._replace(buzzer=True), 0.25), (OUTPUTS_OFF, 0.15)] * 3),
    FeedbackSignal.TRY_AGAIN: Pattern([(_BOTH._replace(buzzer=True), 0.08), (OUTPUTS_OFF, 0.12)] * 2),
    FeedbackSignal.FAULT: Pattern([(_RED, 1.0), (OUTPUTS_OFF, 1.0)], repeats=True),
}
