"""The example flow, in the latest Node-RED."""

import asyncio
import contextlib
import json
import subprocess

import pytest

from tests.support.decisions import DECISION_TOPIC, DecisionSigner, create_invalid_payloads, wait_for_line
from tests.support.environment import ROOT, find_program
from tests.support.scanner import ScriptedScanner

pytestmark = pytest.mark.long

# The flow ignores the decisions of its first 2 s.
STARTUP_DELAY_S = 2.5


@pytest.fixture(scope="module")
def node_red_script(pytestconfig):
    directory = pytestconfig.cache.mkdir("node-red")
    command = [
        find_program("npm"),
        "install",
        "--prefix",
        directory,
        "--no-audit",
        "--no-fund",
        "node-red@latest",
    ]
    subprocess.run(command, check=True, capture_output=True)
    return directory / "node_modules/node-red/red.js"


@pytest.fixture
def run_flow(node_red_script, mosquitto, tmp_path):
    @contextlib.asynccontextmanager
    async def run(public_key):
        nodes = {node["id"]: node for node in json.loads((ROOT / "examples/node-red.json").read_text())}
        nodes["cv-broker"] |= {"broker": "127.0.0.1", "port": str(mosquitto.port)}
        # As the editor's one-line field stores it.
        nodes["crossvein"]["env"][0]["value"] = public_key.replace("\n", " ")
        (tmp_path / "flows.json").write_text(json.dumps(list(nodes.values())))
        options = ["--userDir", tmp_path / "node-red", "--no-telemetry", "--define", "httpAdminRoot=false"]
        options += ["--define", "httpNodeRoot=false", "--define", 'uiHost="127.0.0.1"']
        process = await asyncio.create_subprocess_exec(
            find_program("node"), node_red_script, *options, tmp_path / "flows.json", stdout=subprocess.PIPE
        )
        try:
            await wait_for_line(process.stdout, "Connected to broker")
            await asyncio.sleep(STARTUP_DELAY_S)
            yield process.stdout
        finally:
            process.kill()
            await process.wait()

    return run


async def read_welcomed_person(output):
    return (await wait_for_line(output, "[debug:Welcome]")).partition("[debug:Welcome]")[2].strip()


async def test_only_fresh_signed_live_matches_pass_once_across_a_restart(run_flow, mosquitto):
    signer = DecisionSigner()
    async with mosquitto.broker.open_client() as client:
        async with run_flow(signer.public_key) as output:
            first = signer.create_payload("first", lifetime_s=300)
            future = signer.create_payload("future", age_s=-60)
            for payload in (first, first, future, *create_invalid_payloads(signer).values()):
                await client.publish(DECISION_TOPIC, payload, 1)
            await client.publish(DECISION_TOPIC, signer.create_payload("Zoë 李"), 1)
            assert [await read_welcomed_person(output) for _ in range(2)] == ["first", "Zoë 李"]
        async with run_flow(signer.public_key) as output:
            for payload in (first, signer.create_payload("last")):
                await client.publish(DECISION_TOPIC, payload, 1)
            assert await read_welcomed_person(output) == "last"


async def test_a_real_agent_s_match_passes(run_flow, online, enrolled):
    enrolled("a", 1)
    async with ScriptedScanner(online).run() as scanner, run_flow(scanner.read_public_key()) as output:
        await scanner.present_finger(1)
        assert await read_welcomed_person(output) == "a"


async def test_without_a_key_nothing_passes_and_the_cause_is_named(run_flow, mosquitto):
    async with run_flow("") as output, mosquitto.broker.open_client() as client:
        await client.publish(DECISION_TOPIC, DecisionSigner().create_payload(), 1)
        assert "CROSSVEIN_PUBLIC_KEY" in await wait_for_line(output, ":Verified live match]")
