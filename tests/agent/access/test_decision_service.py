from typer.testing import CliRunner

from agent.cli import app
from tests.support.scanner import ScriptedScanner


async def collect_outcomes(config, people):
    async with ScriptedScanner(config).run() as scanner:
        decisions = [await scanner.present_finger(person) for person in people]
    return [decision.person or decision.reason for decision in decisions]


async def test_a_scanner_admits_only_its_groups(config, enrolled):
    enrolled("a", 1)
    enrolled("b", 2)
    CliRunner().invoke(app, ["people", "groups", "a", "Lab", "staff", "--data", str(config.data)])
    assert await collect_outcomes(config.apply_overrides(access={"groups": ["lab"]}), [1, 2]) == [
        "a",
        "not_admitted",
    ]


async def test_a_live_scanner_admits_no_simulated_enrolment(config, enrolled):
    enrolled("a", 1, origin="simulated")
    assert await collect_outcomes(config, [1]) == ["simulated_enrolment"]


async def test_a_verify_only_scanner_identifies_nobody(config, enrolled):
    enrolled("a", 1)
    assert await collect_outcomes(config.apply_overrides(access={"identify": False}), [1]) == ["verify_only"]


async def test_failures_throttle_the_scanner(config, enrolled, monkeypatch):
    enrolled("a", 1)
    monkeypatch.setattr("agent.access.throttle._INITIAL_DELAY_S", 60)
    outcomes = await collect_outcomes(config.apply_overrides(access={"free_failures": 2}), [2, 3, 1])
    assert outcomes == [None, None, "slow_down"]
