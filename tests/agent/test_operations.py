"""The operations that wait for a finger."""

import asyncio

import numpy as np
import pytest

from agent.messages.requests import Operation, RequestError
from tests.support.gallery import count_captures, run_operation
from tests.support.samples import render_sample
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import wait_until

BLANK_IMAGE = np.full((240, 320), 120, np.uint8)


@pytest.fixture
async def application(config):
    async with ScriptedScanner(config).run() as scanner:
        yield scanner.application


async def execute_with_images(application, images, on_progress=lambda progress: None, **claims):
    """Execute an operation, present one of `images` at each prompt, and return the result and prompts."""
    remaining_images, prompts = iter(images), []

    def present_image(progress):
        prompts.append(progress)
        if (image := next(remaining_images, None)) is not None:
            application.source.images.put_nowait(image)
        on_progress(progress)

    result = await application.operations.execute_operation(
        Operation(**claims), "test", present_image, "mine"
    )
    return result, prompts


def render_samples(person):
    return [render_sample(person, sample) for sample in range(4)]


async def cancel_operation(application, **claims):
    return (
        await application.operations.execute_operation(Operation(verb="cancel", **claims), "test")
    ).cancelled


async def test_enrolment_prompts_for_rolls_and_reports_each_sample(application):
    first, *others = render_samples(1)
    images = [first, BLANK_IMAGE, render_sample(2), *others]
    result, prompts = await execute_with_images(application, images, verb="enroll", person="Zoë")
    assert [prompt.pose for prompt in prompts] == ["flat", *["roll_left"] * 3, "roll_right", "flat"]
    assert [sample.reason for sample in result.samples] == [
        None,
        "no_finger",
        "different_finger",
        None,
        None,
        None,
    ]
    assert all(0 < sample.quality <= 1 for sample in result.samples if sample.accepted)
    assert (result.capture_count, result.is_new_person, prompts[0].is_new_person) == (3, True, True)


async def test_taken_name_is_refused_before_any_presentation(application, enrolled):
    enrolled("Zoë", 1, [0])
    with pytest.raises(RequestError) as error:
        await execute_with_images(application, [], pytest.fail, verb="enroll", person="ZOË")
    assert (error.value.code, application.operations.active_operation) == ("name_taken", None)


async def test_verification_decides_for_the_claimed_person(application, enrolled):
    enrolled("a", 1)
    enrolled("b", 2)
    results = [
        await execute_with_images(application, [render_sample(1, 3)], verb="verify", person=name)
        for name in "ab"
    ]
    assert [(result.decision.mode, result.decision.person) for result, _ in results] == [
        ("verify", "a"),
        ("verify", None),
    ]


async def test_second_operation_is_refused_and_cancel_names_the_first(application):
    enrolment = asyncio.create_task(execute_with_images(application, [], verb="enroll", person="a"))
    await wait_until(lambda: application.operations.active_operation)
    with pytest.raises(RequestError, match="busy"):
        await execute_with_images(application, [], verb="enroll", person="b")
    assert [await cancel_operation(application, operation_id=name) for name in ("other", "mine")] == [
        False,
        True,
    ]
    with pytest.raises(RequestError, match="cancelled"):
        await enrolment


async def test_cancellation_after_the_last_presentation_stores_nothing(application, config, monkeypatch):
    enroll_finger = application.gallery.enroll_finger

    async def cancel_and_enroll(*arguments):
        assert await cancel_operation(application)
        return await enroll_finger(*arguments)

    monkeypatch.setattr(application.gallery, "enroll_finger", cancel_and_enroll)
    with pytest.raises(RequestError, match="cancelled"):
        await execute_with_images(application, render_samples(1), verb="enroll", person="a")
    assert count_captures(config.data) == {}


async def test_person_removed_during_a_further_enrolment_stays_removed(application, config, enrolled):
    enrolled("a", 1, [0])

    def remove_person(progress):
        if progress.captured == 2:
            run_operation(config.data, "remove", "a")

    with pytest.raises(RequestError) as error:
        await execute_with_images(
            application, render_samples(2), remove_person, verb="enroll", person="a", add_finger=True
        )
    assert (error.value.code, count_captures(config.data)) == ("unknown_person", {})


async def test_enrolment_without_a_finger_times_out(application, monkeypatch):
    monkeypatch.setattr("agent.guided_enrolment.PRESENTATION_TIMEOUT_S", 0.01)
    with pytest.raises(RequestError) as error:
        await execute_with_images(application, [], verb="enroll", person="a")
    assert error.value.code == "timeout"
