"""asyncio helpers."""

import asyncio


class Backoff:
    """A delay that doubles after each failure, from `initial_delay_s` to `max_delay_s`."""

    def __init__(self, initial_delay_s: float = 0.1, max_delay_s: float = 2.0) -> None:
        self.failure_count = 0
        self._initial_delay_s, self._max_delay_s = initial_delay_s, max_delay_s
        self._delay_s = initial_delay_s

    def reset(self) -> None:
        self.failure_count, self._delay_s = 0, self._initial_delay_s

    async def wait_after_failure(self) -> None:
        self.failure_count += 1
        await asyncio.sleep(self._delay_s)
        self._delay_s = min(2 * self._delay_s, self._max_delay_s)


def unwrap_exception_group(error: BaseException) -> BaseException:
    """Return the first leaf of a possibly nested exception group, or `error` itself."""
    return unwrap_exception_group(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if the current task has a pending cancellation.

    An error during a cancelled block's cleanup replaces the cancellation, so a retry loop must call this.
    """
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
