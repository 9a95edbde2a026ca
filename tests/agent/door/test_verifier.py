import random
import shutil
import time

import pytest

from agent.door.scanner_key import ScannerKey, SiteReference
from agent.door.verifier import DecisionVerifier, RejectedDecisionError
from agent.errors import StorageError
from agent.site.operator import OperatorKey
from crossvein import InputError
from tests.support.decisions import DecisionSigner, create_invalid_payloads
from tests.support.environment import ROOT

SIGNER = DecisionSigner()
STORED_DIRECTORY = ROOT / "tests/stored/door-1"


@pytest.fixture
def create_verifier(tmp_path):
    return lambda site=None: DecisionVerifier(
        "door", ScannerKey(public_key=SIGNER.public_key, site=site), tmp_path
    )


def is_accepted(verifier, payload):
    try:
        return verifier.accept_match(payload) is not None
    except RejectedDecisionError:
        return False


def test_a_match_is_accepted_once_across_restarts(create_verifier):
    payload, verifier = SIGNER.create_payload("a"), create_verifier()
    assert verifier.accept_match(payload).person == "a"
    assert not is_accepted(verifier, payload)
    assert not is_accepted(create_verifier(), payload)


def test_invalid_payloads_are_rejected(create_verifier):
    verifier = create_verifier()
    assert [
        cause for cause, payload in create_invalid_payloads(SIGNER).items() if is_accepted(verifier, payload)
    ] == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"scanner": "other"}, "another scanner id"),
        ({"age_s": -600}, "future; check both clocks"),
        ({"age_s": 101}, "expired; check both clocks"),
        ({"source": "x" * 70_000}, "larger than"),
    ],
)
def test_a_rejection_names_its_cause(create_verifier, fields, cause):
    with pytest.raises(RejectedDecisionError, match=cause):
        create_verifier().accept_match(SIGNER.create_payload(**fields))


def test_no_mutation_of_a_used_match_is_accepted(create_verifier):
    rng, verifier, payload = random.Random(1), create_verifier(), SIGNER.create_payload()
    assert is_accepted(verifier, payload)
    for _ in range(500):
        index = rng.randrange(len(payload))
        assert not is_accepted(verifier, payload[:index] + rng.randbytes(1) + payload[index + 1 :])


def test_a_match_stays_used_after_its_id_is_evicted(create_verifier, monkeypatch):
    monkeypatch.setattr("agent.door.verifier._MAX_STORED_IDS", 2)
    verifier, payloads = (
        create_verifier(),
        [SIGNER.create_payload(lifetime_s=100 + index) for index in range(5)],
    )
    assert all(is_accepted(verifier, payload) for payload in payloads)
    assert not any(is_accepted(create_verifier(), payload) for payload in payloads)


def test_a_match_whose_id_cannot_be_stored_is_not_accepted(create_verifier, tmp_path):
    verifier = create_verifier()
    [path] = tmp_path.glob("door-*.json")
    path.unlink()
    path.mkdir()
    with pytest.raises(StorageError, match=path.name):
        verifier.accept_match(SIGNER.create_payload())


def test_a_corrupt_state_is_an_error(create_verifier, tmp_path):
    create_verifier()
    next(tmp_path.glob("door-*.json")).write_text("{")
    with pytest.raises(StorageError, match="corrupt"):
        create_verifier()


@pytest.fixture
def operator():
    return OperatorKey.create_site(None).add_scanner("door").add_scanner("other")


def test_an_exclusion_is_permanent(create_verifier, operator):
    site = SiteReference.from_membership(operator.create_invitation("door"))
    operator, verifier = operator.revoke_scanner("other"), create_verifier(site)
    verifier.handle_announcement(earlier := operator.announcement.encode())
    assert is_accepted(verifier, SIGNER.create_payload())
    verifier.handle_announcement(operator.revoke_scanner("door").announcement.encode())
    (verifier := create_verifier(site)).handle_announcement(earlier)
    with pytest.raises(RejectedDecisionError, match="excluded"):
        verifier.accept_match(SIGNER.create_payload())


def test_an_announcement_from_before_the_invitation_excludes_nobody(operator):
    operator = operator.revoke_scanner("other").add_scanner("new")
    assert not SiteReference.from_membership(operator.create_invitation("new")).is_excluded_by(
        operator.announcement.encode()
    )


def test_a_forged_announcement_excludes_nobody(operator):
    forger = operator.model_copy(update={"private_key": OperatorKey.create_site(None).private_key})
    site = SiteReference.from_membership(operator.create_invitation("door"))
    for announcement in (forger.revoke_scanner("door").announcement.encode(), b"", b"\xff"):
        assert not site.is_excluded_by(announcement)


def test_a_key_file_saved_on_windows_is_read(tmp_path):
    (path := tmp_path / "key.pem").write_text("\n" + SIGNER.public_key, "utf-8-sig", newline="\r\n")
    verifier = DecisionVerifier("door", ScannerKey.read_file(path), tmp_path)
    assert is_accepted(verifier, SIGNER.create_payload())


@pytest.mark.parametrize(
    "content", [b"", b"\xff\xfe", b"{}", OperatorKey.create_site(None).private_key.encode()], ids=range(4)
)
def test_another_file_is_no_key(tmp_path, content):
    (path := tmp_path / "key.pem").write_bytes(content)
    with pytest.raises(InputError, match="not a scanner's public key"):
        ScannerKey.read_file(path)


def test_the_stored_formats_are_read(tmp_path, monkeypatch):
    shutil.copytree(STORED_DIRECTORY, tmp_path, dirs_exist_ok=True)
    verifier = DecisionVerifier("door", ScannerKey.read_file(tmp_path / "key.json"), tmp_path)
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    with pytest.raises(RejectedDecisionError, match="has been used"):
        verifier.accept_match((tmp_path / "used-decision.json").read_bytes())
    verifier.handle_announcement((tmp_path / "exclusion.jwt").read_bytes())
    assert verifier.is_excluded
