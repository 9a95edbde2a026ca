"""Validates that a message is a fresh request of the operator for this scanner."""

import contextlib
import json
import time

import jwt
from pydantic import ValidationError

from agent.gallery.membership import Membership
from agent.messages.requests import (
    MAX_BYTES,
    MAX_LIFETIME_S,
    VERB_CLAIMS,
    Request,
    RequestError,
    describe_validation_error,
)
from agent.site.membership import load_operator_public_key

_MAX_ID_LENGTH = 64


def validate_request(payload: bytes, verb: str, scanner_id: str, membership: Membership | None) -> Request:
    """Return the request in `payload`, which arrived on the topic of `verb`. Raises `RequestError`."""
    if len(payload) > MAX_BYTES:
        raise RequestError("too_large", f"a request has at most {MAX_BYTES} bytes")
    if verb not in VERB_CLAIMS:
        raise RequestError("unknown_verb", "no such verb")
    if membership is None:
        raise RequestError("no_site", "this scanner has joined no site, so it has no operator key")
    try:
        claims = json.loads(jwt.api_jws.decode(payload.strip(), load_operator_public_key(membership)))
    except jwt.InvalidTokenError, ValueError, RecursionError:
        raise RequestError("unauthorised", "not a JWT that the operator has signed") from None
    if not isinstance(claims, dict) or (claims.get("aud"), claims.get("verb")) != (scanner_id, verb):
        raise RequestError("unauthorised", "signed for another scanner or verb")
    try:
        request = Request.model_validate(claims)
    except ValidationError as error:
        raise RequestError("bad_request", describe_validation_error(error)) from None
    if not 0 < request.exp - time.time() <= MAX_LIFETIME_S:
        raise RequestError(
            "expired", f"exp has passed or is over {MAX_LIFETIME_S} s ahead; check both clocks"
        )
    return request


def read_unverified_id(payload: bytes) -> str | None:
    """Return the id that `payload` claims, for addressing an error response."""
    with contextlib.suppress(ValueError, RecursionError, AttributeError, jwt.InvalidTokenError):
        payload = payload[:MAX_BYTES].strip()
        is_json = payload.startswith(b"{")
        claims = json.loads(payload) if is_json else jwt.decode(payload, options={"verify_signature": False})
        if isinstance(request_id := claims.get("jti", claims.get("id")), str) and request_id.isprintable():
            return request_id[:_MAX_ID_LENGTH]
    return None
