"""Estimates a scanner profile from sample images."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tomli_w

from crossvein import Finger, InputError, Matcher, Profile, UnusableImage, read_image
from crossvein.matchers.loader import build_matcher, load_matcher
from crossvein.matchers.spec import MatcherSpec
from crossvein.preprocessing.finger import find_finger
from crossvein.preprocessing.settings import Preprocessing
from harness.calibration.distortion import estimate_distortion
from harness.datasets.dataset import MIDDLE_POSITION, Dataset, normalize_label

_MIN_FINGER_COUNT, _MAX_FINGER_COUNT = 3, 24
_MIN_MIRRORING_GAIN = 1.15
# A finger's aspect ratio varies by about this much between presentations.
_MIN_ASPECT_DEVIATION = 0.03


def estimate_profile(
    dataset: Dataset, device: str, reference_device: str | None, line_images: list[Path]
) -> Profile:
    """Estimate the profile of `device`. Raises `InputError` if too few images are usable.

    Distortion comes from `line_images` of straight edges or, if there are none, from the housing. Mirroring
    and scale are relative to `reference_device`, which must have captured some of the same fingers.
    """
    paths_by_finger = _select_image_per_finger(dataset, device)
    paths = list(paths_by_finger.values())[:_MAX_FINGER_COUNT]
    profile = Profile(distortion=estimate_distortion([read_image(path) for path in line_images or paths[:3]]))
    outer_fingers = [_load_finger(path, profile, position) for path in paths[:4] for position in (1, 3)]
    has_three_fingers = sum(finger is not None for finger in outer_fingers) > len(outer_fingers) / 2
    profile = _update_profile(profile, fingers=3 if has_three_fingers else 1)
    if reference_device is None or normalize_label(reference_device) == normalize_label(device):
        return _update_profile(profile, finger_px=_measure_finger_width(paths, profile))

    reference_paths = _select_image_per_finger(dataset, reference_device)
    reference_profile = dataset.profiles.get(normalize_label(reference_device), Profile())
    common_ids = [key for key in paths_by_finger if key in reference_paths][:_MAX_FINGER_COUNT]
    common_paths = [reference_paths[key] for key in common_ids]
    measured_px = _measure_finger_width(common_paths, reference_profile) if common_ids else 0
    reference_px = reference_profile.finger_px or measured_px
    reference_profile = _update_profile(reference_profile, finger_px=reference_px or None)
    mated_pairs = [
        (finger, paths_by_finger[key])
        for key in common_ids
        if (finger := _load_finger(reference_paths[key], reference_profile))
    ]
    if len(mated_pairs) < _MIN_FINGER_COUNT:
        raise InputError(
            f"{device} and {reference_device} need usable images of at least {_MIN_FINGER_COUNT} common "
            f"fingers, and have {len(mated_pairs)}"
        )
    profile = _estimate_mirroring_and_aspect(profile, mated_pairs)
    initial_px = (
        _measure_finger_width([path for _, path in mated_pairs], profile) * reference_px / measured_px
    )
    return _estimate_scale(profile, mated_pairs, initial_px)


def write_profile(profile: Profile, path: Path) -> None:
    """Write `profile` as TOML, creating the parent directories of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomli_w.dumps(profile.model_dump(exclude_none=True)), encoding="utf-8")


def _estimate_mirroring_and_aspect(profile: Profile, mated_pairs: list[tuple[Finger, Path]]) -> Profile:
    objective = _build_objective(load_matcher("elastic"), mated_pairs)
    mirrored = _update_profile(profile, mirrored=True)
    profile = mirrored if objective(mirrored) > _MIN_MIRRORING_GAIN * objective(profile) else profile
    aspect = _find_maximum(lambda value: objective(_update_profile(profile, pixel_aspect=value)), 1)
    is_significant = abs(aspect - 1) > _MIN_ASPECT_DEVIATION
    return _update_profile(profile, pixel_aspect=round(aspect, 3) if is_significant else 1)


def _estimate_scale(profile: Profile, mated_pairs: list[tuple[Finger, Path]], initial_px: float) -> Profile:
    spec = MatcherSpec(method="miura", preprocessing=Preprocessing(geometry="centre-line"))
    objective = _build_objective(build_matcher("miura", spec), mated_pairs)
    finger_px = _find_maximum(lambda value: objective(_update_profile(profile, finger_px=value)), initial_px)
    return _update_profile(profile, finger_px=round(finger_px, 1))


def _select_image_per_finger(dataset: Dataset, device: str) -> dict[int, Path]:
    paths = {
        int(finger_id): dataset.root / sample.path
        for sample, finger_id in zip(dataset.samples, dataset.finger_ids, strict=True)
        if normalize_label(sample.device) == normalize_label(device) and sample.position == MIDDLE_POSITION
    }
    if not paths:
        raise InputError(f"no device is named {device!r}; the data set has {', '.join(dataset.device_names)}")
    return paths


def _update_profile(profile: Profile, **changes: object) -> Profile:
    return profile.model_copy(update=changes)


def _load_finger(path: Path, profile: Profile, position: int = MIDDLE_POSITION) -> Finger | None:
    with contextlib.suppress(UnusableImage):
        return find_finger(read_image(path), profile, position)
    return None


def _measure_finger_width(paths: list[Path], profile: Profile) -> float:
    """Return the median finger width in the usable images, in pixels."""
    fingers = [finger for path in paths if (finger := _load_finger(path, profile))]
    if not fingers:
        raise InputError(f"none of {len(paths)} images, such as {paths[0]}, contains a usable finger")
    return round(float(np.median([2 * finger.outline.radius.mean() for finger in fingers])), 1)


def _build_objective(matcher: Matcher, mated_pairs: list[tuple[Finger, Path]]) -> Callable[[Profile], float]:
    """Return the mean similarity of `mated_pairs` as a function of the probe images' profile."""
    references = [matcher.describe(finger) for finger, _ in mated_pairs]

    def compute_mean_similarity(profile: Profile) -> float:
        similarities = [
            matcher.similarity(reference, matcher.describe(probe))
            for reference, (_, path) in zip(references, mated_pairs, strict=True)
            if (probe := _load_finger(path, profile))
        ]
        return float(np.mean(similarities)) if similarities else 0.0

    return compute_mean_similarity


def _find_maximum(objective: Callable[[float], float], initial_value: float) -> float:
    """Search about ±20 % around `initial_value`, coarse to fine, smoothing each pass with a parabola."""
    best = initial_value
    for search_radius in (0.2, 0.08):
        log_factors = np.linspace(-search_radius, search_radius, 7)
        values = [objective(best * float(np.exp(log_factor))) for log_factor in log_factors]
        parabola = np.poly1d(np.polyfit(log_factors, values, 2))
        fine_grid = np.linspace(-search_radius, search_radius, 81)
        best *= float(np.exp(fine_grid[parabola(fine_grid).argmax()]))
    return best
