"""Atomic creation and replacement of owner-only files."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from agent.errors import StorageError


@contextlib.contextmanager
def open_atomic(path: Path, replace: bool = False) -> Iterator[IO[bytes]]:
    """Yield a temporary file that becomes `path` if the block succeeds.

    Without `replace`, a file that exists at `path` by then is kept, and the new content is discarded.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".temporary-", dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, "content")
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileExistsError):
            (os.replace if replace else os.link)(temporary_path, path)
    with open_directory(path.parent) as descriptor:
        os.fsync(descriptor)


@contextlib.contextmanager
def open_directory(directory: Path) -> Iterator[int]:
    """Yield a file descriptor of `directory`."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def create_if_missing(path: Path, content: bytes) -> None:
    """Create `path` with `content`, unless it exists. Raises `StorageError`."""
    try:
        if not path.exists():
            with open_atomic(path) as file:
                file.write(content)
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}") from None


def write_atomic(path: Path, content: bytes) -> None:
    with open_atomic(path, replace=True) as file:
        file.write(content)
