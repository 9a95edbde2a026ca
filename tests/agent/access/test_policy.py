from datetime import datetime

import pytest

from agent.errors import StorageError
from agent.gallery import clock
from tests.support.gallery import authenticate_image, flip_bit, run_operation
from tests.support.samples import render_sample

# A Monday, long after any enrolment.
NOON = "2900-01-04T12:00Z"


@pytest.fixture
def attempt(config, enrolled):
    """Enrol "a" in two groups, and return a function that gives the outcome of a presentation."""
    enrolled("a", 1, groups=["cleaners", "gym"])

    def present_finger(time=NOON, scanner_id="door", **access):
        scanner_config = config.apply_overrides(id=scanner_id, access=access)
        result = authenticate_image(
            scanner_config, render_sample(1, 3), clock=datetime.fromisoformat(time).timestamp
        )
        return result.person or result.reason

    return present_finger


def set_schedule(config, hours, **claims):
    run_operation(
        config.data, "schedule", **{"group": "cleaners", "hours": hours, "timezone": "UTC"} | claims
    )


def test_suspension_lasts_until_resumed(config, attempt):
    run_operation(config.data, "suspend", "a")
    assert attempt() == "suspended"
    run_operation(config.data, "resume", "a")
    assert attempt() == "a"


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2900-01-03T23:59:59", "outside_validity"),
        ("2900-01-04T00:00", "a"),
        ("2900-01-05T23:59:59.9", "a"),
        ("2900-01-06T00:00", "outside_validity"),
    ],
)
def test_validity_includes_both_local_days(config, attempt, time, expected):
    run_operation(config.data, "validity", "a", valid_from="2900-01-04", valid_until="2900-01-05")
    assert attempt(time) == expected


def test_schedule_limits_its_group(config, attempt):
    set_schedule(config, "mon 11-13")
    assert [attempt(time) for time in (NOON, "2900-01-04T13:00Z")] == ["a", "outside_schedule"]


def test_schedule_of_a_scanner_replaces_the_general_one_there(config, attempt):
    set_schedule(config, "mon 11-13")
    set_schedule(config, "tue 11-13", scanner="vault")
    assert [attempt(scanner_id=name) for name in ("door", "vault")] == ["a", "outside_schedule"]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (None, "outside_schedule"),
        (["cleaners"], "outside_schedule"),
        (["cleaners", "gym"], "a"),
        (["vault"], "not_admitted"),
    ],
)
def test_unscheduled_group_lifts_a_schedule_only_where_it_grants_access(config, attempt, groups, expected):
    set_schedule(config, "tue 11-13")
    assert attempt(groups=groups) == expected


def test_deleted_schedule_no_longer_applies(config, attempt):
    set_schedule(config, "tue 11-13")
    set_schedule(config, None)
    assert attempt() == "a"


def test_corrupt_schedule_admits_nobody_with_a_group(config, attempt):
    set_schedule(config, "tue 11-13")
    flip_bit(config.data / "gallery.db", "facts", "fact", "kind = 'setting'")
    with pytest.raises(StorageError, match="crossvein check"):
        attempt()


def test_untrusted_clock_refuses_only_time_limited_access(config, attempt):
    assert attempt(trust_clock=False) == "a"
    run_operation(config.data, "validity", "a", valid_until="2999-01-01")
    assert attempt(trust_clock=False) == "clock_untrusted"


def test_clock_before_the_enrolment_is_untrusted(config, attempt):
    run_operation(config.data, "validity", "a", valid_until="2999-01-01")
    assert attempt("2001-01-01T00:00Z") == "clock_untrusted"


def test_board_trusts_its_clock_from_the_first_synchronisation(monkeypatch, tmp_path):
    monkeypatch.setattr(clock, "DEVICE_TREE", tmp_path)
    monkeypatch.setattr(clock, "TIMESYNCD_FLAG", tmp_path / "absent")
    monkeypatch.setattr(clock, "is_clock_synchronised", iter([False, True, False]).__next__)
    monitor = clock.ClockMonitor()
    assert [monitor.is_trusted() for _ in range(3)] == [False, True, True]


def test_identification_is_refused_at_a_scanner_that_only_verifies(attempt):
    assert attempt(identify=False) == "verify_only"


def test_match_carries_the_credential_number_but_does_not_serialise_it(config, enrolled):
    enrolled("a", 1)
    run_operation(config.data, "credential", "a", credential_number=987654321)
    result = authenticate_image(config, render_sample(1, 3))
    assert result.credential_number == 987654321
    assert "987654321" not in result.model_dump_json()
