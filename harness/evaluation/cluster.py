"""Runs tasks on a Dask cluster. Needs the `cluster` extra."""

import asyncio
import contextlib
import logging
import operator
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from crossvein.errors import InputError, format_extra_hint

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 15
_TASKS_PER_WORKER_THREAD = 3
# The lower bound leaves work for the workers that join later.
_MIN_CONCURRENCY, _MAX_CONCURRENCY = 16, 512


class Cluster:
    """A connection to the scheduler at `address`."""

    def __init__(self, address: str, client: Client) -> None:
        self._address, self._client = address, client

    def get_concurrency(self) -> int:
        """Return the number of concurrent tasks that keeps the cluster's current workers busy."""
        try:
            thread_count: int = sum(self._client.nthreads().values())  # type: ignore[no-untyped-call]
        except OSError as error:
            raise InputError(f"--scheduler {self._address}: the connection was lost ({error})") from None
        if not thread_count:
            log.info("waiting for a worker to join %s", self._address)
        return min(max(_TASKS_PER_WORKER_THREAD * thread_count, _MIN_CONCURRENCY), _MAX_CONCURRENCY)

    def run_task[Result](self, task: Callable[[], Result]) -> Result:
        """Run `task` on a worker and wait for its result. Raises `InputError` if the cluster fails.

        A task contains all of its input, so the scheduler can repeat it elsewhere if its worker dies.
        """
        from distributed import KilledWorker

        try:
            return cast(Result, self._client.submit(operator.call, task, pure=False).result())
        except (InputError, OSError, CancelledError, KilledWorker) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"--scheduler {self._address}: a task failed on the cluster: {cause}") from None


@contextlib.contextmanager
def connect_cluster(address: str) -> Iterator[Cluster]:
    """Connect to a Dask scheduler. Raises `InputError` if the extra is missing or the connection fails."""
    if not find_spec("distributed"):
        raise InputError(f"--scheduler needs the `cluster` extra: {format_extra_hint('cluster')}")
    from distributed import Client

    try:
        asyncio.run(_check_connection(address))
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"--scheduler {address}: cannot connect to this tcp:// or tls://HOST:PORT ({error})"
        ) from None
    with contextlib.closing(client):
        yield Cluster(address, client)


async def _check_connection(address: str) -> None:
    """Fail early: a `Client` with a malformed address or without certificates hangs while it closes."""
    from distributed.comm.core import connect
    from distributed.security import Security

    arguments = Security().get_connection_args("client")  # type: ignore[no-untyped-call]
    connection = await connect(address, CONNECT_TIMEOUT_S, **arguments)  # type: ignore[no-untyped-call]
    await connection.close()
