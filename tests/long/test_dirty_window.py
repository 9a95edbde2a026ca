"""The fixed-pattern figures of docs/figures.md, on real images. Run with -s to print them."""

import cv2
import numpy as np
import pytest

from agent.access.authenticator import Authenticator
from agent.config import Config
from agent.gallery.capture import CaptureSource
from agent.gallery.enrolment import EnrolmentSample, enroll_finger
from agent.messages.requests import Operation
from crossvein import threshold_for
from sim.fixed_pattern import compute_pattern_gain, sample_fixed_pattern
from tests.long.real_images import compute_score_matrix, load_real_set
from tests.support.gallery import open_cache
from tests.support.patterns import apply_gain, sample_vein_like_gain, try_extract

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

SCANNERS = [("scut", "scanner1"), ("scut", "scanner2"), ("nupt", "nupt"), ("mmcbnu", "mmcbnu")]


def select_images(name, device):
    dataset, images, _ = load_real_set(name)
    indices = [index for index, sample in enumerate(dataset.samples) if sample.device == device]
    return dataset.finger_ids[indices], [images[index] for index in indices]


def sample_smooth_field(rng, shape, rms, sigma_px):
    field = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), sigma_px)
    return 1 + rms * (field - field.mean()) / field.std()


@pytest.mark.parametrize("kind", ["smooth field", "simulated dirt", "vein-like lines"])
def test_false_match_rate_of_two_images(kind):
    rng, counts = np.random.default_rng(0), np.zeros(4, int)
    for name, device in SCANNERS:
        finger_ids, images = select_images(name, device)
        shape = images[0].shape
        if kind == "smooth field":
            gains = [
                sample_smooth_field(rng, shape, rms, sigma)
                for rms in (0.01, 0.02, 0.04, 0.1)
                for sigma in (3, 8, 16, 32)
            ]
        elif kind == "vein-like lines":
            gains = [
                sample_vein_like_gain(rng, shape, 25, width_px, depth)
                for width_px in (4, 10)
                for depth in (0.02, 0.06, 0.15)
            ]
        else:
            gains = [compute_pattern_gain(sample_fixed_pattern(rng), shape, 0.07) for _ in range(10)]
        for gain in gains:
            indices = rng.permutation(len(images))[:32]
            templates = [try_extract(apply_gain(images[index], gain)) for index in indices]
            scores = compute_score_matrix(templates, templates)[
                finger_ids[indices, None] != finger_ids[indices]
            ]
            counts += (
                (scores >= threshold_for(1)).sum(),
                np.isfinite(scores).sum(),
                templates.count(None),
                len(indices),
            )
        print(
            kind, device, "running totals of false matches, compared pairs, unusable images, images:", counts
        )
    assert counts[0] <= 3e-4 * counts[1]
    assert counts[2] <= 0.25 * counts[3]


def measure_acceptance(data_directory, finger_ids, images, enrolment_gain, gain):
    """Enrol one image of each finger, present 50 others, and return the outcomes of up to 200 others."""
    enrolled = []
    for finger_id in np.unique(finger_ids):
        indices = np.flatnonzero(finger_ids == finger_id)
        enrolled.append(
            next(index for index in indices if try_extract(apply_gain(images[index], enrolment_gain)))
        )
        sample = EnrolmentSample.from_image(
            "sample", apply_gain(images[enrolled[-1]], enrolment_gain), "elastic"
        )
        operation = Operation(verb="enroll", person=f"finger {finger_id}")
        enroll_finger(open_cache(data_directory), operation, [sample], CaptureSource("file"))
    authenticator, gallery = Authenticator(Config(data=data_directory)), open_cache(data_directory)
    probes = np.random.default_rng(0).permutation(np.setdiff1d(range(len(images)), enrolled))[:200]
    accepted = []
    for index in [*np.resize(probes[::-1], 50), *probes]:
        result = authenticator.authenticate_image(gallery, apply_gain(images[index], gain))
        authenticator.recognizer.observe_last_attempt()
        assert result.person in (None, f"finger {finger_ids[index]}")
        accepted.append(result.outcome == "match")
    return np.array(accepted[50:]), authenticator.recognizer.list_warnings()


@pytest.mark.parametrize(("name", "device"), SCANNERS[:3])
def test_agent_recovers_its_acceptance_rate(name, device, tmp_path):
    finger_ids, images = select_images(name, device)
    gain = sample_smooth_field(np.random.default_rng(1), images[0].shape, 0.04, 8)
    conditions = {"clean": (1, 1), "dirty probes": (1, gain), "dirty enrolment and probes": (gain, gain)}
    rates = []
    for condition, gains in conditions.items():
        accepted, warnings = measure_acceptance(tmp_path / condition, finger_ids, images, *gains)
        print(f"{device}, {condition}: {accepted.sum()} of {len(accepted)} accepted; {warnings}")
        assert warnings == ([] if condition == "clean" else ["dirty_window"])
        rates.append(accepted.mean())
    assert min(rates) >= rates[0] - 0.06
