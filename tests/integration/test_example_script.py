import subprocess
import sys

from tests.support.decisions import DecisionSigner, create_invalid_payloads
from tests.support.environment import ROOT


def test_it_prints_each_fresh_signed_live_match_once(tmp_path):
    signer = DecisionSigner()
    (tmp_path / "key.pem").write_text(signer.public_key)
    first = signer.create_payload("first")
    lines = [first, *create_invalid_payloads(signer).values(), first, signer.create_payload("last")]
    command = [sys.executable, ROOT / "examples/verify_decisions.py", tmp_path / "key.pem"]
    assert subprocess.check_output(command, input=b"\n".join(lines)) == b"first\nlast\n"
