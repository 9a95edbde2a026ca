"""A simulated scanner that serves its console from a background thread, and a client of its API."""

import asyncio
import contextlib
import http.client
import json
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from agent.app import create_application
from agent.cli import app as cli_app
from agent.devices import create_population
from sim.population import create_named_finger
from sim.pose import sample_pose
from sim.render import render_finger
from sim.scanner import load_scanner

PASSWORD = "correct horse battery"
FINGER, SCANNER, SCANNER_ID = "right-index", "plus-led", "front-door"


class ApiResponse(NamedTuple):
    status: int
    body: Any
    headers: http.client.HTTPMessage


def wait_for(get_value, timeout_s=60):
    """Poll `get_value` until its result is true, and return that result."""
    deadline = time.monotonic() + timeout_s
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"{get_value} stayed false for {timeout_s} s"
        time.sleep(0.05)
    return value


def invoke_cli(*arguments, stdin=None):
    """Run a command in process. An `InputError` propagates."""
    return CliRunner().invoke(cli_app, list(map(str, arguments)), stdin, catch_exceptions=False)


def save_finger_image(path, person, finger=FINGER):
    """Save a sample of the finger that the simulation presents for `person`."""
    scanner, rng = load_scanner(SCANNER), np.random.default_rng(1)
    model = create_named_finger(0, person, finger)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(render_finger(scanner, model, sample_pose(rng, scanner.guide), rng).image).save(path)
    return path


class ConsoleAgent:
    """It can be restarted, and then listens on the same port."""

    def __init__(self, config):
        self.config = config.apply_overrides(
            page={"port": 0}, simulation={"scanner": SCANNER}, capture={"settle_timeout_s": 20}
        )
        self.tls_context = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        started = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(started)], daemon=True)
        self._thread.start()
        self.address = started.result()
        self.base_url, self.token = self.address.split("#")
        self.port = urlsplit(self.address).port
        self.config = self.config.apply_overrides(page={"port": self.port})
        wait_for(lambda: self.application.state.state != "starting")

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()

    @contextlib.contextmanager
    def block_event_loop(self):
        """Keep connections open but unanswered, as a stopped process does."""
        released = threading.Event()
        self._loop.call_soon_threadsafe(released.wait)
        try:
            yield
        finally:
            released.set()

    def call_on_loop(self, function, *arguments):
        async def call_function():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(call_function(), self._loop).result()

    def send_request(self, method, path, body=None, token="", headers=None):
        """`token` is by default the page's; None sends no credentials."""
        headers = {"Authorization": f"Bearer {token or self.token}"} | (headers or {})
        if token is None:
            del headers["Authorization"]
        connection = (
            http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls_context)
            if self.tls_context
            else http.client.HTTPConnection("127.0.0.1", self.port)
        )
        with contextlib.closing(connection):
            payload = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method, path if path.startswith("/") else f"/api/{path}", payload, headers)
            response = connection.getresponse()
            content, is_json = response.read(), response.headers.get_content_type() == "application/json"
            return ApiResponse(response.status, json.loads(content) if is_json else content, response.headers)

    def call_api(self, method, path, body=None, **options):
        response = self.send_request(method, path, body, **options)
        assert response.status == 200, response.body
        return response.body

    def sign_in(self, name, password=PASSWORD):
        return self.call_api("POST", "session", {"name": name, "password": password}, token=None)["token"]

    def add_account(self, name, role):
        """Return a session token of the new account."""
        self.call_api("POST", "accounts", {"name": name, "role": role, "password": PASSWORD})
        return self.sign_in(name)

    def enroll_person(self, name, *options, finger=FINGER):
        """Enrol from the command line, and return the person's id."""
        path = save_finger_image(self.config.data.parent / "sample.png", name, finger)
        result = invoke_cli("enroll", name, path, "--finger", finger, "--data", self.config.data, *options)
        assert result.exit_code == 0, result.output
        return self.find_person(name)["person_id"]

    def find_person(self, name):
        people = self.call_api("GET", "people?limit=500")["people"]
        return next((person for person in people if person["person"] == name), None)

    def present_finger(self, person_id):
        """Return the decision."""
        body = {"person_id": person_id, "scanner": SCANNER}
        source = self.call_api("POST", "simulation/presentations", body)["source"]
        list_decisions = lambda: self.call_api("GET", "decisions")["decisions"]  # noqa: E731
        return wait_for(lambda: [item for item in list_decisions() if item["source"] == source])[0]

    def set_automatic(self, is_enabled):
        self.call_api("POST", "simulation/automatic", {"enabled": is_enabled})

    async def _run(self, started):
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        try:
            population = create_population(self.config)
            population.is_paused = True
            async with create_application(
                self.config, population.device, population, SCANNER_ID, lambda _: None, with_page=True
            ) as (self.application, address):
                started.set_result(address)
                await self.application.run()
        except asyncio.CancelledError:
            pass
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
