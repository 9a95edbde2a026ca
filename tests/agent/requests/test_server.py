import asyncio
import contextlib
import json
import time
import uuid

import jsonschema
import jwt
import pytest

from agent.messages.requests import Operation, RequestError
from agent.requests.client import send_request
from agent.requests.server import BURST_SIZE
from agent.requests.validation import validate_request
from agent.site.operator import OperatorKey
from tests.support.broker import receive_message, subscribe_to
from tests.support.environment import ROOT
from tests.support.gallery import count_captures, enroll_placeholders
from tests.support.scanner import ScriptedScanner


@contextlib.asynccontextmanager
async def run_scanner(config):
    async with ScriptedScanner(config).run() as scanner:
        await scanner.application.publisher.wait_until_flushed()
        yield scanner


def validate_schema(name, payload):
    jsonschema.validate(payload, json.loads((ROOT / f"docs/schemas/{name}.json").read_text()))
    return payload


def create_claims(**changes):
    return {
        "aud": "door",
        "verb": "remove",
        "person": "a",
        "jti": uuid.uuid4().hex,
        "exp": time.time() + 60,
    } | changes


async def exchange_request(client, payload, verb="remove", retain=False):
    await client.publish(f"crossvein/door/request/{verb}", payload, 1, retain)
    return validate_schema("response", await receive_message(client, f"response/{verb}"))


def replace_claims(token, other_token):
    header, _, signature = token.split(".")
    return ".".join([header, other_token.split(".")[1], signature])


@pytest.mark.parametrize(
    ("create_payload", "code"),
    [
        (lambda key: json.dumps(create_claims()), "unauthorised"),
        (lambda key: "{" + '"a":[' * 3000, "unauthorised"),
        (lambda key: jwt.encode(create_claims(), None, "none"), "unauthorised"),
        (
            lambda key: jwt.encode(create_claims(), jwt.Key.load(key.scanners["door"], "HS256")),
            "unauthorised",
        ),
        (lambda key: OperatorKey.create_site(None).sign_claims(create_claims()), "unauthorised"),
        (lambda key: replace_claims(*(key.sign_claims(create_claims()) for _ in range(2))), "unauthorised"),
        (lambda key: key.sign_claims(create_claims(aud="other-door")), "unauthorised"),
        (lambda key: key.sign_claims(create_claims(verb="verify")), "unauthorised"),
        (lambda key: key.sign_claims(create_claims(exp=time.time() - 1)), "expired"),
        (lambda key: key.sign_claims(create_claims(exp=time.time() + 9000)), "expired"),
        (lambda key: key.sign_claims(create_claims(fingre="ring")), "bad_request"),
        (lambda key: key.sign_claims(create_claims(groups=["staff"])), "bad_request"),
        (lambda key: key.sign_claims(create_claims(finger="")), "bad_request"),
        (lambda key: key.sign_claims(create_claims(person=None)), "bad_request"),
        (lambda key: "x" * 20_000, "too_large"),
    ],
)
def test_invalid_request_has_its_code(create_payload, code):
    key = OperatorKey.create_site(None).add_scanner("door")
    with pytest.raises(RequestError) as error:
        validate_request(create_payload(key).encode(), "remove", "door", key.create_invitation("door"))
    assert error.value.code == code


async def test_retained_request_changes_nothing(online, operator_key, mosquitto):
    enroll_placeholders(online.data, "a")
    async with subscribe_to(mosquitto) as client:
        await client.publish(
            "crossvein/door/request/remove", operator_key.sign_claims(create_claims()), 1, retain=True
        )
        async with run_scanner(online):
            assert (await receive_message(client, "response/remove"))["error"] == "retained"
            response = await exchange_request(client, operator_key.sign_claims(create_claims()), retain=True)
    assert (response["error"], count_captures(online.data)) == ("retained", {"a": 1})


async def test_request_runs_once_even_across_a_restart(online, operator_key, mosquitto):
    token, errors = operator_key.sign_claims(validate_schema("request", create_claims())), []
    async with subscribe_to(mosquitto) as client:
        for attempt_count in (2, 1):
            async with run_scanner(online):
                for _ in range(attempt_count):
                    if not count_captures(online.data):
                        enroll_placeholders(online.data, "a")
                    errors.append((await exchange_request(client, token))["error"])
    assert (errors, count_captures(online.data)) == ([None, "repeated", "repeated"], {"a": 1})


async def test_error_response_echoes_the_claimed_id(online, operator_key, mosquitto):
    async with subscribe_to(mosquitto) as client, run_scanner(online):
        responses = [
            await exchange_request(client, payload, "open") for payload in ('{"id": "mine"}', b"\xff")
        ]
    assert [(response["id"], response["error"]) for response in responses] == [
        ("mine", "unknown_verb"),
        (None, "unknown_verb"),
    ]


async def test_response_reveals_no_name(online, operator_key, mosquitto):
    enroll_placeholders(online.data, "Alice Smith")
    async with subscribe_to(mosquitto) as client, run_scanner(online):
        response = await exchange_request(
            client, operator_key.sign_claims(create_claims(verb="list", person=None)), "list"
        )
    assert response["ok"]
    assert "Alice S" not in str(jwt.decode(response["signature"], options={"verify_signature": False}))


async def test_invalid_requests_do_not_exhaust_the_operator_s_limit(online, operator_key, mosquitto):
    async with run_scanner(online), subscribe_to(mosquitto, "crossvein/door/response/list") as client:
        for _ in range(500):
            await client.publish("crossvein/door/request/list", "junk")
        assert (await send_request(mosquitto.broker, operator_key, "door", Operation(verb="list"), print)).ok
        assert BURST_SIZE <= len(client.messages) < 250


async def test_valid_requests_are_rate_limited(online, operator_key, mosquitto):
    tokens = [
        operator_key.sign_claims(create_claims(verb="cancel", person=None)) for _ in range(3 * BURST_SIZE)
    ]
    async with run_scanner(online), subscribe_to(mosquitto, "crossvein/door/response/cancel") as client:
        for token in tokens:
            await client.publish("crossvein/door/request/cancel", token)
        assert await receive_message(client, "cancel", lambda response: response["error"] == "rate_limited")


async def test_client_ignores_an_unsigned_response(online, operator_key, mosquitto):
    async with run_scanner(online) as scanner, subscribe_to(mosquitto) as client:
        operation = Operation(verb="enroll", person="a")
        request = asyncio.create_task(send_request(mosquitto.broker, operator_key, "door", operation, print))
        request_id = (await receive_message(client, "response/enroll"))["id"]
        await client.publish("crossvein/door/response/enroll", json.dumps({"id": request_id, "ok": True}), 1)
        await scanner.application.operations.execute_operation(Operation(verb="cancel"), "test")
        assert (await request).error == "cancelled"
