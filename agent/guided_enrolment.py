"""Acquires an enrolment's samples from a scanner, and stores them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from agent.capture.presentation import Presentation
from agent.config import Config
from agent.gallery.capture import CaptureSource
from agent.gallery.enrolment import (
    WINDOW_ADVICE,
    CancellationToken,
    EnrolmentError,
    EnrolmentSample,
    EnrolmentTarget,
    get_agreement_rate,
    is_same_finger,
)
from agent.gallery.pattern_file import read_fixed_pattern
from agent.gallery.worker import GalleryWorker
from agent.messages.limits import PRESENTATION_TIMEOUT_S
from agent.messages.requests import Operation, OperationResult, Pose, Progress, SampleReport
from crossvein.errors import Reason, UnusableImage
from device_drivers.interfaces import CaptureDevice

_MAX_RETRIES = 6
_POSES: tuple[Pose, ...] = ("flat", "roll_left", "roll_right")
_POSE_ADVICE: dict[Pose | None, str] = {
    None: "lift it, and place it again",
    "flat": "lift it, and place it flat again",
    "roll_left": "lift it, and place it again, rolled a little to the left",
    "roll_right": "lift it, and place it again, rolled a little to the right",
}
_DIFFERENT_FINGER = "different_finger"


async def acquire_samples(
    next_presentation: Callable[[], Awaitable[Presentation]],
    config: Config,
    sample_count: int,
    on_progress: Callable[[Progress], None],
    is_enrolment: bool = False,
) -> AsyncIterator[tuple[EnrolmentSample, Presentation]]:
    """Yield `sample_count` samples, each from a new presentation.

    An enrolment asks for a roll to each side, and repeats a presentation that matches none before it.
    Raises `TimeoutError` after `PRESENTATION_TIMEOUT_S` without a finger, and `UnusableImage` or
    `EnrolmentError` after too many consecutive rejected presentations.
    """
    matcher, profile = config.recognition.matcher, config.recognition.load_profile()
    pattern = await asyncio.to_thread(read_fixed_pattern, config.data)
    agreement_rate = get_agreement_rate(config.recognition.false_accept_rate)
    samples, reports = list[EnrolmentSample](), list[SampleReport]()
    retry_count, retry_advice = 0, ""

    def create_sample(presentation: Presentation) -> EnrolmentSample:
        if presentation.moved:
            raise UnusableImage(Reason.MOVED)
        name = f"presentation {len(samples) + 1}"
        sample = EnrolmentSample.from_image(name, presentation.frame.image, matcher, profile, pattern)
        templates = [earlier.template for earlier in samples]
        if is_enrolment and samples and not is_same_finger(templates, sample.template, agreement_rate):
            raise EnrolmentError(
                f"not the finger of the first presentation; {WINDOW_ADVICE}, or roll it less"
            )
        return sample

    while (index := len(samples)) < sample_count:
        # The last presentation is the check, so it is placed as at a door.
        pose = _POSES[index % len(_POSES) if index < sample_count - 1 else 0] if is_enrolment else None
        advice = retry_advice or (_POSE_ADVICE[pose] if index else "place the finger")
        on_progress(
            Progress(captured=index, required=sample_count, advice=advice, pose=pose, samples=reports)
        )
        async with asyncio.timeout(PRESENTATION_TIMEOUT_S):
            presentation = await next_presentation()
        try:
            sample = await asyncio.to_thread(create_sample, presentation)
        except (UnusableImage, EnrolmentError) as error:
            if (retry_count := retry_count + 1) > _MAX_RETRIES:
                raise
            reason = error.reason.value if isinstance(error, UnusableImage) else _DIFFERENT_FINGER
            reports, retry_advice = [*reports, SampleReport(accepted=False, reason=reason)], str(error)
        else:
            reports = [*reports, SampleReport(accepted=True, quality=round(sample.quality, 2))]
            retry_count, retry_advice = 0, ""
            samples.append(sample)
            yield sample, presentation


@dataclass(frozen=True)
class GuidedEnrolment:
    config: Config
    device: CaptureDevice
    gallery: GalleryWorker

    async def enroll_finger(
        self,
        operation: Operation,
        target: EnrolmentTarget,
        actor: str,
        next_presentation: Callable[[], Awaitable[Presentation]],
        on_progress: Callable[[Progress], None],
        token: CancellationToken | None = None,
    ) -> OperationResult:
        """Store `capture.enrolment_captures` samples, if one more matches them."""
        token, reports = token or CancellationToken(), list[SampleReport]()

        def report_progress(progress: Progress) -> None:
            reports[:] = progress.samples
            on_progress(progress.model_copy(update={"is_new_person": target.is_new_person}))

        sample_count = self.config.capture.enrolment_captures + 1
        acquired = acquire_samples(
            next_presentation, self.config, sample_count, report_progress, is_enrolment=True
        )
        samples = [sample async for sample, _ in acquired]
        source = CaptureSource(self.device.origin, self.device.model)
        try:
            result = await self.gallery.enroll_finger(operation, target, samples, source, actor, token)
        except asyncio.CancelledError:
            token.cancel()
            raise
        reports.append(SampleReport(accepted=True, quality=round(samples[-1].quality, 2)))
        return result.model_copy(update={"samples": reports})
