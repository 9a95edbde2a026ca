"""The whole product on one computer: two simulated scanners, a temporary gallery and an embedded broker."""

import asyncio
import contextlib
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from agent.app import create_application
from agent.config import Config
from agent.devices import create_population
from agent.door.narration import print_door_changes
from agent.gallery.cache import GalleryCache
from agent.gallery.capture import CaptureSource
from agent.gallery.enrolment import EnrolmentError, EnrolmentSample, enroll_finger
from agent.gallery.gallery import Gallery
from agent.messages.decision import Decision
from agent.messages.requests import Operation
from agent.messages.topics import ScannerTopics
from agent.mqtt.connection import BrokerConnector
from agent.web.address import DEMO_DIRECTORY_PREFIX
from crossvein.errors import UnusableImage
from sim.population import create_named_finger
from sim.pose import sample_pose
from sim.render import render_finger
from sim.scanner import load_scanner

_PERSON_COUNT, _FINGER, _SCANNER_ID = 5, "right-index", "demo"


async def run_demo(
    enrolment_scanner: str,
    probe_scanner: str,
    matcher: str | None,
    duration_s: float | None,
    print_message: Callable[[str], None],
    on_decision: Callable[[Decision], None],
) -> None:
    """Run for `duration_s`, or until cancelled. `on_decision` gets the decisions as a subscriber would."""
    outcome_counts, topic = Counter[str](), ScannerTopics(_SCANNER_ID).decision
    with tempfile.TemporaryDirectory(prefix=DEMO_DIRECTORY_PREFIX) as data_directory:
        config = Config().apply_overrides(
            data=Path(data_directory), recognition={"matcher": matcher}, simulation={"scanner": probe_scanner}
        )
        population = create_population(config)
        print_message(
            f"Enrolling {_PERSON_COUNT} synthetic people on the simulated scanner {enrolment_scanner}..."
        )
        for number in range(1, _PERSON_COUNT + 1):
            try:
                _enroll_person(config, enrolment_scanner, number)
            except (EnrolmentError, UnusableImage) as error:
                print_message(f"member-{number} could not be enrolled: {error}")
        async with (
            create_application(
                config, population.device, population, _SCANNER_ID, lambda _: None, with_page=True
            ) as (application, page_address),
            BrokerConnector(application.config.mqtt).open_client() as client,
            asyncio.TaskGroup() as task_group,
        ):
            await client.subscribe(topic, qos=1)
            print_message(f"Enrolled people and impostors now use another scanner, {probe_scanner}.")
            print_message(f"Watch, or present a finger yourself, at {page_address}")
            print_message(f"These are its messages on {application.config.mqtt.broker}, topic {topic}:")
            print_door_changes(application.door, print_message)
            agent_task = task_group.create_task(application.run())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(duration_s):
                    async for message in client.messages:
                        with contextlib.suppress(ValidationError):
                            decision = Decision.model_validate_json(message.payload)
                            outcome_counts[decision.outcome] += 1
                            on_decision(decision)
            agent_task.cancel()
    print_message("Done: {match} matched, {no_match} did not, {retry} to retry.".format_map(outcome_counts))


def _enroll_person(config: Config, scanner_name: str, number: int) -> None:
    person, scanner, rng = f"member-{number}", load_scanner(scanner_name), np.random.default_rng(number)
    finger, matcher = create_named_finger(config.simulation.seed, person, _FINGER), config.recognition.matcher
    samples = []
    for index in range(config.capture.enrolment_captures):
        image = render_finger(scanner, finger, sample_pose(rng, scanner.guide), rng).image
        samples.append(EnrolmentSample.from_image(f"presentation {index + 1}", image, matcher))
    cache = GalleryCache(Gallery.from_config(config).create(), matcher)
    operation = Operation(verb="enroll", person=person, finger=_FINGER)
    enroll_finger(cache, operation, samples, CaptureSource("simulated", scanner_name))
