"""Caches the scanner's fixed pattern in the data directory, under the gallery's key."""

import io
import logging
from pathlib import Path

import numpy as np

from agent.gallery.key import load_cipher
from agent.storage.atomic_file import write_atomic
from crossvein.errors import InputError
from crossvein.preprocessing.fixed_pattern import FixedPattern

log = logging.getLogger(__name__)

PATTERN_FILE_NAME = "fixed-pattern.bin"
_ASSOCIATED_DATA = "scanner/fixed-pattern/1"


def read_fixed_pattern(data_directory: Path) -> FixedPattern | None:
    """Return None if no pattern is stored, or if the file is unreadable, which is logged."""
    if not (path := data_directory / PATTERN_FILE_NAME).exists():
        return None
    try:
        content = load_cipher(data_directory).decrypt(path.read_bytes(), _ASSOCIATED_DATA)
    except OSError, InputError:
        log.warning("%s is unreadable, so the pattern is learned again", path)
        return None
    with np.load(io.BytesIO(content)) as arrays:
        return FixedPattern(arrays["log_gain"], float(arrays["radius_px"]), float(arrays["contrast"]))


def write_fixed_pattern(data_directory: Path, pattern: FixedPattern | None) -> None:
    """Replace the stored pattern; None deletes it. A failure is logged, since the file is only a cache."""
    path = data_directory / PATTERN_FILE_NAME
    try:
        if pattern is None:
            path.unlink(missing_ok=True)
        else:
            buffer = io.BytesIO()
            np.savez(buffer, **vars(pattern))
            write_atomic(path, load_cipher(data_directory).encrypt(buffer.getvalue(), _ASSOCIATED_DATA))
    except (OSError, InputError) as error:
        log.warning("the fixed pattern cannot be stored: %s", error)
