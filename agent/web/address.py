"""Files that tell `crossvein page` the address of each running agent.

An agent holds an exclusive `flock` on its file. The kernel releases the lock when the process ends, so a
file without a lock is stale, also after SIGKILL or a power failure.
"""

import contextlib
import fcntl
import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)

ADDRESS_FILE = "page-address"
DEMO_DIRECTORY_PREFIX = "crossvein-demo-"
WILDCARD_HOSTS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
"""The hosts that mean every interface, with the address at which a local browser reaches each."""


@contextlib.contextmanager
def register_address(data_directory: Path, address: str) -> Iterator[None]:
    """Store `address` for the duration of the block, in the first file that no other agent holds."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_claim_file(data_directory)).write(address.encode())
        except OSError as error:
            # A full disk must not prevent a door from starting.
            log.warning("cannot store the page's address in %s: %s", data_directory, error.strerror)
        yield


def list_addresses(data_directory: Path) -> list[str]:
    """Return the addresses of the agents that run on `data_directory`, in the order of their files."""
    addresses = []
    for path in sorted(data_directory.glob(f"{ADDRESS_FILE}*")):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            if not _try_lock(file, fcntl.LOCK_SH) and (address := file.read()):
                addresses.append(address.decode())
    return addresses


@contextlib.contextmanager
def _claim_file(data_directory: Path) -> Iterator[IO[bytes]]:
    for number in itertools.count(1):
        path = data_directory / (ADDRESS_FILE if number == 1 else f"{ADDRESS_FILE}-{number}")
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as file:
            # The previous holder may have unlinked the file between `open` and `flock`.
            if _try_lock(file, fcntl.LOCK_EX) and os.fstat(file.fileno()).st_nlink:
                try:
                    file.truncate()
                    yield file
                finally:
                    path.unlink(missing_ok=True)
                return


def _try_lock(file: IO[bytes], operation: int) -> bool:
    try:
        fcntl.flock(file, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
