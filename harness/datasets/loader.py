"""Loads a data set from a manifest or from a directory layout."""

import logging
import unicodedata
from pathlib import Path

from agent.storage.csv_reader import read_table
from agent.storage.manifest import MANIFEST_NAME, OPTIONAL_COLUMNS, REQUIRED_COLUMNS
from crossvein import InputError, Profile, read_profile
from harness.datasets.dataset import MIDDLE_POSITION, Dataset, Sample, normalize_label, normalize_path
from harness.datasets.layouts import KNOWN_LAYOUTS, compile_layout
from sim.image_directory import list_images

log = logging.getLogger(__name__)

PROFILE_DIRECTORY_NAME = "profiles"


def load_dataset(
    source: Path, pattern: str | None = None, cropped: bool = False, profile_directory: Path | None = None
) -> Dataset:
    """Load `source`: a manifest, a directory with one, or a directory in a known layout or `pattern`.

    `cropped` declares the images to be regions of interest. `profile_directory` contains DEVICE.toml files,
    and defaults to the data set's own. Raises `InputError` for invalid labels or missing images.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    if source.is_dir() and (pattern or not (source / MANIFEST_NAME).exists()):
        root, (samples, cropped) = source, _scan_directory(source, pattern, cropped)
    else:
        manifest_path = source / MANIFEST_NAME if source.is_dir() else source
        root, samples = manifest_path.parent, _read_manifest(manifest_path)
    if profile_directory and not profile_directory.is_dir():
        raise InputError(f"{profile_directory}: not a directory")
    profile_paths = (profile_directory or root / PROFILE_DIRECTORY_NAME).glob("*.toml")
    profiles = {normalize_label(path.stem): read_profile(path) for path in profile_paths}
    if cropped:
        for device in {normalize_label(sample.device) for sample in samples}:
            profiles[device] = profiles.get(device, Profile()).model_copy(update={"cropped": True})
    return Dataset(root, samples, profiles)


def _read_manifest(manifest_path: Path) -> list[Sample]:
    root, samples = manifest_path.parent, dict[str, Sample]()
    for line, cells in read_table(manifest_path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS):
        path, device, subject, finger, number, session, position = cells
        if position not in ("", "1", "2", "3"):
            raise InputError(f"{manifest_path}, line {line}: position must be 1, 2 or 3, not {position!r}")
        sample = Sample(
            _resolve_unicode_form(root, normalize_path(path)),
            device,
            subject,
            finger,
            number,
            session,
            int(position or MIDDLE_POSITION),
        )
        if samples.setdefault(sample.name, sample) != sample:
            raise InputError(f"{manifest_path}, line {line}: {path} is listed twice, with different labels")
    if not samples:
        raise InputError(f"{manifest_path}: lists no images")
    if missing := [sample.path for sample in samples.values() if not (root / sample.path).is_file()]:
        raise InputError(f"{manifest_path}: {len(missing)} of its images are missing: {', '.join(missing)}")
    return list(samples.values())


def _resolve_unicode_form(root: Path, path: str) -> str:
    """Return the spelling of `path` that exists: macOS decomposes accents, and other systems do not."""
    if path.isascii():
        return path
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next((spelling for spelling in spellings if (root / spelling).exists()), path)


def _scan_directory(directory: Path, pattern: str | None, cropped: bool) -> tuple[list[Sample], bool]:
    """Return the samples, and whether they are cropped. If both copies exist, `cropped` selects one."""
    paths, prefix = list_images(directory), directory.resolve().as_posix()
    candidates = [
        (layout, [sample for path in paths if (sample := layout.parse_sample(path, f"{prefix}/{path}"))])
        for layout in ([compile_layout(pattern)] if pattern else KNOWN_LAYOUTS)
    ]
    layout, samples = max(candidates, key=lambda candidate: len(candidate[1]))
    if not samples:
        cause = (
            f"no image matches the pattern {pattern}"
            if pattern
            else f"no {MANIFEST_NAME} and no known layout; give --pattern"
        )
        raise InputError(f"{directory}: {cause} (one of its images is {paths[0]})")
    copies: dict[bool, list[Sample]] = {}
    for sample in samples:
        copies.setdefault(layout.is_cropped(f"{prefix}/{sample.path}"), []).append(sample)
    is_cropped_copy = cropped if cropped in copies else not cropped
    samples = copies[is_cropped_copy]
    if not pattern:
        _check_unique_labels(directory, samples)
    layout_name = "--pattern" if pattern else layout.name
    log.info("%s layout: %d images, %d others left out", layout_name, len(samples), len(paths) - len(samples))
    return samples, cropped or is_cropped_copy


def _check_unique_labels(directory: Path, samples: list[Sample]) -> None:
    """Reject two copies of one sample: they would form a mated pair and lower every error rate."""
    samples_by_labels: dict[tuple[str, ...], Sample] = {}
    for sample in samples:
        labels = (sample.device, sample.subject, sample.finger, sample.session, sample.sample)
        if (first := samples_by_labels.setdefault(labels, sample)) is not sample:
            raise InputError(
                f"{directory}: {first.path} and {sample.path} are the same sample; "
                "give the directory of one copy"
            )
