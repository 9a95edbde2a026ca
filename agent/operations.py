"""Executes an operator's commands on a running scanner, independent of their transport."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent.access.decision_service import DecisionService
from agent.capture.presentation import Presentation
from agent.errors import StorageError
from agent.gallery.commands import StaleRevisionError
from agent.gallery.enrolment import CancellationToken, EnrolmentCancelledError, EnrolmentError
from agent.gallery.people import AmbiguousNameError, NameTakenError, UnknownPersonError
from agent.gallery.worker import GalleryWorker
from agent.guided_enrolment import GuidedEnrolment
from agent.messages.limits import DEFAULT_FINGER, PRESENTATION_TIMEOUT_S
from agent.messages.requests import ErrorCode, Operation, OperationResult, Progress, RequestError
from agent.messages.state import CaptureOperation
from agent.simulation_control import SimulationControl
from crossvein.errors import InputError, UnusableImage

IMPORT_DIRECTORY_NAME = "import"
_IMPORT_PROGRESS_INTERVAL_S = 1
# Subclasses precede their base classes.
_ERROR_CODES: dict[type[Exception], ErrorCode] = {
    AmbiguousNameError: "ambiguous_person",
    UnknownPersonError: "unknown_person",
    NameTakenError: "name_taken",
    StaleRevisionError: "stale_revision",
    EnrolmentError: "enrolment_refused",
    StorageError: "storage",
    InputError: "bad_request",
    UnusableImage: "unusable_finger",
}

type ProgressListener = Callable[[Progress], None]


@dataclass
class _Reservation:
    """An operation that waits for a finger."""

    verb: CaptureOperation
    operation_id: str | None
    started_at: float = math.inf
    """From when presentations are claimed, on the monotonic clock."""
    presentations: asyncio.Queue[Presentation] = field(default_factory=asyncio.Queue)
    token: CancellationToken = field(default_factory=CancellationToken)


class OperationHandler:
    """At most one operation waits for a finger, and it claims all presentations meanwhile."""

    def __init__(
        self,
        gallery: GalleryWorker,
        decisions: DecisionService,
        enrolment: GuidedEnrolment,
        simulation: SimulationControl | None,
    ) -> None:
        self._gallery, self._decisions, self._enrolment = gallery, decisions, enrolment
        self._simulation = simulation
        self._reservation: _Reservation | None = None

    @property
    def active_operation(self) -> CaptureOperation | None:
        return self._reservation.verb if self._reservation else None

    def claim_presentation(self, presentation: Presentation) -> bool:
        """Queue `presentation` for the active operation and return True.

        Return False if no operation is active or `presentation.started_at` precedes it.
        """
        if not self._reservation or presentation.started_at <= self._reservation.started_at:
            return False
        with contextlib.suppress(asyncio.QueueShutDown):
            self._reservation.presentations.put_nowait(presentation)
        return True

    async def execute_operation(
        self,
        operation: Operation,
        actor: str,
        on_progress: ProgressListener | None = None,
        operation_id: str | None = None,
    ) -> OperationResult:
        """Execute `operation`, and audit it under `actor`. `cancel` can name it by `operation_id`.

        Raises `RequestError`.
        """
        try:
            return await self._dispatch_operation(
                operation, actor, on_progress or (lambda _: None), operation_id
            )
        except (InputError, UnusableImage) as error:
            code = next(code for error_type, code in _ERROR_CODES.items() if isinstance(error, error_type))
            raise RequestError(code, str(error)) from None
        except TimeoutError:
            raise RequestError(
                "timeout", f"no finger was presented within {PRESENTATION_TIMEOUT_S} s"
            ) from None
        except asyncio.QueueShutDown, EnrolmentCancelledError:
            raise RequestError("cancelled", "the operation was cancelled") from None
        except OSError as error:
            raise RequestError("storage", str(error)) from None

    async def _dispatch_operation(
        self, operation: Operation, actor: str, on_progress: ProgressListener, operation_id: str | None
    ) -> OperationResult:
        match operation.verb:
            case "cancel":
                return OperationResult(cancelled=self._cancel_reservation(operation.operation_id))
            case "enroll":
                with self._reserve_scanner("enroll", operation_id) as reservation:
                    return await self._enroll_finger(operation, actor, reservation, on_progress)
            case "verify":
                with self._reserve_scanner("verify", operation_id) as reservation:
                    person_id, presentation = await self._await_person(operation, reservation, on_progress)
                return OperationResult(
                    decision=await self._decisions.decide_presentation(presentation, person_id, actor)
                )
            case "import":
                return await self._import_people(operation, actor, on_progress)
        return await self._gallery.execute_command(operation, actor)

    async def _enroll_finger(
        self, operation: Operation, actor: str, reservation: _Reservation, on_progress: ProgressListener
    ) -> OperationResult:
        target = await self._gallery.resolve_target(operation)
        with self._claim_presentations(reservation, target.simulation_key, target.finger):
            return await self._enrolment.enroll_finger(
                operation, target, actor, reservation.presentations.get, on_progress, reservation.token
            )

    async def _await_person(
        self, operation: Operation, reservation: _Reservation, on_progress: ProgressListener
    ) -> tuple[str, Presentation]:
        """Return the id of the operation's person, and the next presentation."""
        person = await self._gallery.get_person(operation.person or "")
        simulation_key = await self._gallery.get_simulation_key(person.person_id)
        with self._claim_presentations(
            reservation, simulation_key, next(iter(person.fingers), DEFAULT_FINGER)
        ):
            on_progress(Progress(captured=0, required=1, advice="place the finger"))
            async with asyncio.timeout(PRESENTATION_TIMEOUT_S):
                return person.person_id, await reservation.presentations.get()

    async def _import_people(
        self, operation: Operation, actor: str, on_progress: ProgressListener
    ) -> OperationResult:
        directory, reported_at = self._enrolment.config.data / IMPORT_DIRECTORY_NAME, 0.0
        if (file_name := Path(operation.file or "").name) != operation.file or not (
            directory / file_name
        ).is_file():
            raise InputError(f"{operation.file!r} is not a file in the scanner's {directory}")

        def report_progress(done: int, total: int) -> None:
            nonlocal reported_at
            if time.monotonic() > reported_at + _IMPORT_PROGRESS_INTERVAL_S:
                reported_at = time.monotonic()
                on_progress(Progress(captured=min(done, total - 1), required=total, advice="importing"))

        report = await self._gallery.import_people(
            directory / file_name, actor, operation.dry_run, report_progress, operation.add_finger
        )
        return OperationResult(import_report=report)

    def _cancel_reservation(self, operation_id: str | None) -> bool:
        reservation = self._reservation
        if not reservation or operation_id not in (None, reservation.operation_id):
            return False
        reservation.presentations.shutdown(immediate=True)
        return reservation.token.cancel()

    @contextlib.contextmanager
    def _claim_presentations(
        self, reservation: _Reservation, simulation_key: str, finger: str
    ) -> Iterator[None]:
        with (
            self._simulation.pin_finger(simulation_key, finger)
            if self._simulation
            else contextlib.nullcontext()
        ):
            reservation.started_at = time.monotonic()
            yield

    @contextlib.contextmanager
    def _reserve_scanner(self, verb: CaptureOperation, operation_id: str | None) -> Iterator[_Reservation]:
        if self._reservation:
            raise RequestError("busy", f"the scanner is busy with another request ({self._reservation.verb})")
        self._reservation = reservation = _Reservation(verb, operation_id)
        try:
            yield reservation
        finally:
            self._reservation = None
