"""Sends one request, and awaits its responses."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import Callable

from pydantic import ValidationError

from agent.errors import BrokerError
from agent.messages.limits import PRESENTATION_TIMEOUT_S
from agent.messages.requests import VERB_CLAIMS, Operation, OperationResult, Progress, Response
from agent.messages.topics import ScannerTopics
from agent.mqtt.connection import BrokerConnector
from agent.requests.response_signing import verify_response
from agent.site.operator import OperatorKey

_LIFETIME_S = 60
_RESPONSE_TIMEOUT_S = 10
# Anybody can provoke these for a known id, so they count only if no other response follows.
_PROVOKABLE_ERRORS = ("repeated", "retained", "unauthorised", "too_large", "unknown_verb")


def sign_request(operator_key: OperatorKey, scanner_id: str, operation: Operation, request_id: str) -> str:
    claims = operation.model_dump(exclude_defaults=True)
    claims |= operation.model_dump(include=set(VERB_CLAIMS[operation.verb].required))
    claims |= {"aud": scanner_id, "jti": request_id, "exp": int(time.time()) + _LIFETIME_S}
    # Release 0.1 would ignore the finger, and erase the whole person.
    if operation.verb == "remove" and operation.finger:
        claims["protocol"] = 2
    return operator_key.sign_claims(claims)


def read_result(response: Response) -> OperationResult:
    """Return the result of a successful, verified `response`."""
    result = OperationResult.model_validate_json(json.dumps(response.private))
    return result.model_copy(update={"capture_count": response.captures, "decision": response.decision})


async def send_request(
    connector: BrokerConnector,
    operator_key: OperatorKey,
    scanner_id: str,
    operation: Operation,
    on_progress: Callable[[Progress], None],
) -> Response:
    """Return the final, verified response. Raises `BrokerError` if none arrives."""
    request_id, topics, unconfirmed = uuid.uuid4().hex, ScannerTopics(scanner_id), None
    timeout_s = _RESPONSE_TIMEOUT_S + PRESENTATION_TIMEOUT_S * (
        operation.verb in ("verify", "enroll", "import")
    )
    async with connector.connect_once() as client:
        await client.subscribe(topics.format_response(operation.verb), qos=1)
        payload = sign_request(operator_key, scanner_id, operation, request_id)
        await client.publish_checked(topics.format_request(operation.verb), payload)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s) as timeout:
                async for message in client.messages:
                    try:
                        received = Response.model_validate_json(message.payload)
                    except ValidationError:
                        continue
                    verified = verify_response(received, operator_key)
                    if (verified or received).id != request_id:
                        continue
                    if verified is None or verified.error in _PROVOKABLE_ERRORS:
                        unconfirmed = verified or unconfirmed or received.model_copy(update={"private": {}})
                    elif verified.done:
                        return verified
                    elif verified.progress:
                        on_progress(verified.progress)
                        timeout.reschedule(asyncio.get_running_loop().time() + timeout_s)
    if unconfirmed:
        hint = (
            "it may run release 0.1" if unconfirmed.error == "unknown_verb" else "is it in this key's site?"
        )
        cause = (
            unconfirmed.private["message"]
            if unconfirmed.error == "too_large" and unconfirmed.private
            else hint
        )
        raise BrokerError(f"{scanner_id} refuses the request ({unconfirmed.error}): {cause}")
    raise BrokerError(
        f"{scanner_id} does not respond on {connector.address}; check its id and the broker's ACL"
    )
