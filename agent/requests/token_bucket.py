"""A rate limiter."""

import time
from collections.abc import Callable


class TokenBucket:
    def __init__(self, rate_per_s: float, capacity: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate_per_s, self._capacity, self._clock = rate_per_s, capacity, clock
        self._token_count, self._refilled_at = float(capacity), clock()

    def consume_token(self) -> bool:
        """Return False if no token is left."""
        now = self._clock()
        self._token_count = min(
            self._token_count + self._rate_per_s * (now - self._refilled_at), self._capacity
        )
        self._refilled_at, has_token = now, self._token_count >= 1
        self._token_count -= has_token
        return has_token
