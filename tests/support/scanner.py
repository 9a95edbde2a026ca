"""A whole agent, to which a test presents images without rendering a camera's frames."""

import asyncio
import contextlib
import time

from typer.testing import CliRunner

from agent.app import Application
from agent.capture.presentation import Presentation
from agent.cli import app
from device_drivers.interfaces import CaptureDevice, Frame, Lights
from tests.support.samples import render_sample
from tests.support.tasks import run_in_background, wait_until


class ScriptedSource:
    latest_frame = None

    def __init__(self, on_phase):
        self.images, self._on_phase = asyncio.Queue(), on_phase

    def open(self):
        return contextlib.nullcontext()

    async def next_presentation(self):
        self._on_phase("waiting")
        if isinstance(image := await self.images.get(), Exception):
            raise image
        return Presentation(Frame(image, time.monotonic()), time.monotonic())


class ScriptedScanner:
    def __init__(self, config, origin="live", scanner_id="door"):
        self._decisions, self.door_events = asyncio.Queue(), []
        device = CaptureDevice(None, Lights(), origin, "test")
        self.application = Application(config, device, scanner_id, self._decisions.put_nowait)
        self.application.source = ScriptedSource(self.application.status.set_phase)
        self.application.door.subscribe_to_events(self.door_events.append)

    @contextlib.asynccontextmanager
    async def run(self):
        async with run_in_background(self.application.run()):
            await wait_until(lambda: self.application.state.state == "waiting", 110)
            yield self

    async def present_finger(self, person):
        """Present the finger of the simulated `person`, a number, and return the decision."""
        self.application.source.images.put_nowait(render_sample(person, 3))
        return await asyncio.wait_for(self._decisions.get(), 100)

    async def inject_fault(self, fault):
        self.application.source.images.put_nowait(fault)
        return await asyncio.wait_for(self._decisions.get(), 100)

    def read_public_key(self):
        return CliRunner().invoke(app, ["key", "--data", str(self.application.config.data)]).stdout
