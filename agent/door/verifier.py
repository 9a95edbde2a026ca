"""Decides whether a published decision may open a door."""

import json
import time
from datetime import datetime
from pathlib import Path
from typing import Literal

import jwt
from pydantic import BaseModel, ValidationError

from agent.door.scanner_key import ScannerKey
from agent.errors import StorageError
from agent.messages.decision import Decision
from agent.messages.limits import MAX_DECISION_BYTES
from agent.storage.atomic_file import write_atomic

# A door whose clock is further behind would accept recorded decisions long after their expiry.
_MAX_CLOCK_SKEW_S = 2
_MAX_STORED_IDS = 256


class RejectedDecisionError(Exception):
    """The message must not open the door. The text is constant for each cause, and names nobody."""


class _StoredState(BaseModel):
    format: Literal[1] = 1
    is_excluded: bool = False
    used_ids: dict[str, float] = {}
    """Each decision's expiry in Unix time, in order of use."""
    evicted_until: float = 0
    """The latest expiry of an id that was evicted from `used_ids`. No decision up to it is accepted."""


class DecisionVerifier:
    """Accepts each fresh, signed, live match of one scanner once, also across restarts."""

    def __init__(self, scanner_id: str, key: ScannerKey, data_directory: Path) -> None:
        """Raises `StorageError` if the state in `data_directory` is corrupt or cannot be written."""
        self._scanner_id, self._site = scanner_id, key.site
        self._public_key = jwt.Key.load(key.public_key, "EdDSA")
        self._path = data_directory / f"door-{key.compute_fingerprint()}.json"
        try:
            self._state = _StoredState.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            self._state = _StoredState()
        except ValidationError:
            raise StorageError(f"{self._path}: corrupt, or from a later release; move it away") from None
        self._save_state()

    @property
    def is_excluded(self) -> bool:
        return self._state.is_excluded

    def handle_announcement(self, announcement: bytes) -> None:
        """Distrust the scanner's key permanently if `announcement` excludes it. Raises `StorageError`."""
        if self._site and not self.is_excluded and self._site.is_excluded_by(announcement):
            self._state.is_excluded = True
            self._save_state()

    def accept_match(self, payload: bytes) -> Decision | None:
        """Return the match in `payload` after storing its id, or None for any other signed outcome.

        Only the signed claims are read. Raises `RejectedDecisionError` and `StorageError`.
        """
        decision = self._verify_signature(payload)
        if decision.outcome != "match":
            return None
        if decision.origin != "live":
            raise RejectedDecisionError(f"its origin is {decision.origin}")
        if decision.scanner != self._scanner_id:
            raise RejectedDecisionError("it was signed for another scanner id")
        if self.is_excluded:
            raise RejectedDecisionError("the site has excluded its scanner")
        if _parse_time(decision.time) > time.time() + _MAX_CLOCK_SKEW_S:
            raise RejectedDecisionError("it is dated in the future; check both clocks")
        expires_at, state = _parse_time(decision.expires), self._state
        if expires_at <= time.time():
            raise RejectedDecisionError("it has expired; check both clocks")
        if decision.id in state.used_ids or expires_at <= state.evicted_until:
            raise RejectedDecisionError("it has been used")
        state.used_ids[decision.id] = expires_at
        if len(state.used_ids) > _MAX_STORED_IDS:
            state.evicted_until = max(state.evicted_until, state.used_ids.pop(next(iter(state.used_ids))))
        self._save_state()
        return decision

    def _verify_signature(self, payload: bytes) -> Decision:
        if len(payload) > MAX_DECISION_BYTES:
            raise RejectedDecisionError(f"it is larger than {MAX_DECISION_BYTES} bytes")
        try:
            # `exp` is rounded to seconds, so `expires` is checked instead.
            claims = jwt.decode(
                json.loads(payload)["signature"], self._public_key, options={"verify_exp": False}
            )
            return Decision.model_validate(claims)
        except jwt.InvalidTokenError, ValueError, LookupError, TypeError, RecursionError:
            raise RejectedDecisionError("it is not signed with the scanner's key") from None

    def _save_state(self) -> None:
        try:
            write_atomic(self._path, self._state.model_dump_json().encode())
        except OSError as error:
            raise StorageError(f"{self._path}: {error.strerror}") from None


def get_remaining_lifetime_s(decision: Decision) -> float:
    return _parse_time(decision.expires) - time.time()


def _parse_time(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
