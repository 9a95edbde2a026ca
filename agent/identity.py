"""The scanner's generated id, and the Ed25519 key that signs its decisions."""

from datetime import datetime

import jwt

from agent.gallery.gallery import Gallery
from agent.messages.decision import Decision
from agent.storage.signing_key import derive_public_key


class ScannerIdentity:
    """Stored in `gallery`, which must exist."""

    def __init__(self, gallery: Gallery) -> None:
        identity = gallery.load_identity()
        self.default_id, self.public_key = identity.id, derive_public_key(identity.key)
        self._key = jwt.Key.load(identity.key, "EdDSA")

    def sign_decision(self, decision: Decision) -> Decision:
        expiry = int(datetime.fromisoformat(decision.expires).timestamp() + 0.5)
        claims = decision.model_dump(exclude={"signature"}) | {"exp": expiry}
        return decision.model_copy(update={"signature": jwt.encode(claims, self._key)})
