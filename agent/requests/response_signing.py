"""Signs a response, and encrypts its private part, with the secret of its scanner and the operator."""

import base64
import json

import jwt

from agent.gallery.membership import Membership
from agent.messages.requests import Response
from agent.site.operator import OperatorKey
from agent.storage.cipher import Cipher

_ASSOCIATED_DATA = "response"


def sign_response(response: Response, membership: Membership) -> Response:
    ciphertext = None
    if response.private:
        cipher, plaintext = Cipher(bytes.fromhex(membership.secret)), json.dumps(response.private).encode()
        ciphertext = base64.b64encode(cipher.encrypt(plaintext, _ASSOCIATED_DATA)).decode()
    response = response.model_copy(update={"sealed": ciphertext, "member": membership.name})
    signature = jwt.encode(
        response.model_dump(exclude={"signature"}), jwt.Key.load(membership.secret, "HS256")
    )
    return response.model_copy(update={"signature": signature})


def verify_response(response: Response, operator_key: OperatorKey) -> Response | None:
    """Return the signed content, with `private` decrypted; or None unless a scanner of the site signed it."""
    if (secret := operator_key.scanners.get(response.member or "")) is None:
        return None
    try:
        verified = Response(**jwt.decode(response.signature or "", jwt.Key.load(secret, "HS256")))
    except jwt.InvalidTokenError:
        return None
    if verified.sealed:
        ciphertext = base64.b64decode(verified.sealed)
        verified.private = json.loads(Cipher(bytes.fromhex(secret)).decrypt(ciphertext, _ASSOCIATED_DATA))
    return verified
