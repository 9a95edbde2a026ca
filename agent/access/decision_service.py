"""Turns a presentation into a signed decision, and passes it to the subscribers."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from agent.access.authenticator import Authenticator
from agent.access.throttle import FailureThrottle
from agent.capture.presentation import Presentation
from agent.config import Config
from agent.gallery.people import UnknownPersonError
from agent.gallery.worker import GalleryWorker
from agent.identity import ScannerIdentity
from agent.messages.decision import Decision, RecognitionResult
from crossvein.arrays import Array
from crossvein.errors import InputError, Reason
from device_drivers.faults import DeviceFault
from device_drivers.interfaces import Origin

log = logging.getLogger(__name__)


class DecisionEvent(NamedTuple):
    decision: Decision
    deadline: float
    """The decision's expiry, on the monotonic clock."""
    image: Array | None
    """The probe, if it was compared."""


class DecisionService:
    def __init__(
        self,
        config: Config,
        scanner_id: str,
        origin: Origin,
        gallery: GalleryWorker,
        authenticator: Authenticator,
        identity: ScannerIdentity,
    ) -> None:
        self._scanner_id, self._origin = scanner_id, origin
        self._gallery, self._authenticator, self._identity = gallery, authenticator, identity
        self._matcher, self._lifetime_s = config.recognition.matcher, config.mqtt.decision_lifetime_s
        self._throttle = FailureThrottle(config.access.free_failures)
        self._subscribers: list[Callable[[DecisionEvent], None]] = []

    def subscribe(self, subscriber: Callable[[DecisionEvent], None]) -> None:
        """Call `subscriber` on the event loop for each decision, in order of subscription."""
        self._subscribers.append(subscriber)

    async def decide_presentation(
        self, presentation: Presentation, claimed_person: str | None = None, request_id: str | None = None
    ) -> Decision:
        """Identify the finger, or verify it against `claimed_person`. Raises `UnknownPersonError`."""
        frame = presentation.frame
        result = self._precheck_attempt(presentation, claimed_person)
        result = result or await self._authenticate_image(frame.image, claimed_person)
        if claimed_person is not None:
            result = result.model_copy(update={"mode": "verify"})
        result = result.attach_source(frame.source, frame.captured_at)
        image = frame.image if result.best_candidate else None
        decision = self._emit_decision(result, frame.captured_at, request_id, image)
        if result.threshold is not None:
            # An unreadable gallery is reported by the next attempt.
            with suppress(InputError):
                await self._gallery.query_snapshot(
                    lambda _: self._authenticator.recognizer.observe_last_attempt()
                )
        return decision

    def report_fault(self, fault: DeviceFault) -> None:
        self._emit_decision(
            RecognitionResult.create_fault(fault.code, fault, self._matcher), time.monotonic()
        )

    def _precheck_attempt(
        self, presentation: Presentation, claimed_person: str | None
    ) -> RecognitionResult | None:
        """Return the result of an attempt that ends before any comparison, or None."""
        if fault := presentation.frame.fault:
            return RecognitionResult.create_fault(fault.code, fault, self._matcher)
        if reason := self._authenticator.policy.get_mode_denial_reason(claimed_person):
            return self._authenticator.create_denial(reason)
        if delay_s := self._throttle.remaining_delay_s:
            message = f"too many failures: wait {math.ceil(delay_s)} s"
            return RecognitionResult(
                outcome="retry", reason="slow_down", message=message, matcher=self._matcher
            )
        return RecognitionResult.create_retry(Reason.MOVED, self._matcher) if presentation.moved else None

    async def _authenticate_image(self, image: Array, claimed_person: str | None) -> RecognitionResult:
        try:
            result = await self._gallery.query_snapshot(
                lambda snapshot: self._authenticator.authenticate_image(snapshot, image, claimed_person)
            )
        except UnknownPersonError:
            raise
        except InputError as error:
            log.error("%s", error)
            # The error contains local paths, which must not be published.
            return RecognitionResult.create_fault(
                "gallery_unreadable", "the gallery cannot be read", self._matcher
            )
        if result.score is not None and self._origin != "replay":
            self._throttle.record_attempt(result.outcome == "match")
        return result

    def _emit_decision(
        self,
        result: RecognitionResult,
        captured_at: float,
        request_id: str | None = None,
        image: Array | None = None,
    ) -> Decision:
        age_s = time.monotonic() - captured_at
        decision = Decision.from_result(result, self._scanner_id, self._origin, age_s, self._lifetime_s)
        decision = self._identity.sign_decision(decision.model_copy(update={"request_id": request_id}))
        event = DecisionEvent(decision, captured_at + self._lifetime_s, image)
        for subscriber in self._subscribers:
            subscriber(event)
        return decision
