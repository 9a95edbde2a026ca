"""Decisions as a scanner would publish them, and a door process that receives them."""

import asyncio
import contextlib
import subprocess
from datetime import datetime

import jwt

from agent.messages.decision import Decision, RecognitionResult
from agent.storage.signing_key import derive_public_key, generate_private_key
from tests.support.environment import BIN

DECISION_TOPIC = "crossvein/door/decision"


def create_decision(person="a", origin="live", age_s=0, lifetime_s=100, scanner="door", **fields):
    result = RecognitionResult(**{"outcome": "match", "person": person, "matcher": "elastic"} | fields)
    return Decision.from_result(result, scanner, origin, age_s, lifetime_s)


class DecisionSigner:
    """Signs as docs/mqtt.md specifies, with a new key."""

    def __init__(self):
        self._private_key = generate_private_key()
        self.public_key = derive_public_key(self._private_key)

    def sign_decision(self, decision):
        expires_at = round(datetime.fromisoformat(decision.expires).timestamp())
        claims = decision.model_dump(exclude={"signature"}) | {"exp": expires_at}
        signature = jwt.encode(claims, jwt.Key.load(self._private_key, "EdDSA"))
        return decision.model_copy(update={"signature": signature})

    def create_payload(self, *args, **fields):
        return self.sign_decision(create_decision(*args, **fields)).model_dump_json().encode()


def create_invalid_payloads(signer):
    """Return, by cause, payloads that must open no door that trusts `signer`."""

    def alter_decision(decision, **changes):
        return decision.model_copy(update=changes).model_dump_json().encode()

    def sign_decision(**fields):
        return signer.sign_decision(create_decision(**fields))

    unsigned = create_decision("unsigned")
    return {
        "unsigned": alter_decision(unsigned),
        "other key": DecisionSigner().create_payload("other key"),
        "no algorithm": alter_decision(unsigned, signature=jwt.encode(unsigned.model_dump(), None, "none")),
        "altered outcome": alter_decision(sign_decision(outcome="no_match"), outcome="match"),
        "altered origin": alter_decision(sign_decision(origin="simulated"), origin="live"),
        "altered expiry": alter_decision(sign_decision(age_s=200), expires=unsigned.expires),
        "expired": signer.create_payload("expired", age_s=101),
        "replay": signer.create_payload("replay", "replay"),
        "simulated": signer.create_payload("simulated", "simulated"),
        "not UTF-8": b"[\xff",
        "no object": b"7",
        "no text": b'{"signature": [1]}',
        "deeply nested": b"[" * 50_000,
    }


@contextlib.asynccontextmanager
async def run_door_process(broker_url, key_file, data_directory, *options):
    """Yield `crossvein door` for the scanner `door`, and kill it afterwards."""
    arguments = [
        "--scanner",
        "door",
        "--public-key",
        key_file,
        "--broker",
        broker_url,
        "--data",
        data_directory,
    ]
    process = await asyncio.create_subprocess_exec(
        BIN / "crossvein", "door", *arguments, *options, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def wait_for_line(stream, text, timeout_s=100):
    """Read `stream` up to the first line that contains `text`, and return that line."""
    async with asyncio.timeout(timeout_s):
        async for line in stream:
            if text in line.decode():
                return line.decode()
    raise EOFError(f"no line contains {text!r}")
