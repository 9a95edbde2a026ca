"""The accuracy figures of docs/figures.md. Run with -s to print them."""

from functools import cache

import cv2
import numpy as np
import pytest

from crossvein import Index, compare, threshold_for
from crossvein.index import SHORTLIST_SIZE
from crossvein.matchers.loader import load_matcher
from crossvein.recognition import compute_scores
from harness.evaluation.error_rates import DetCurve
from sim.anatomy import FINGERS
from sim.scanner import NAMED_SCANNERS
from sim.seeded_sample import render_seeded_sample
from tests.long.real_images import compute_score_matrix, is_enrolment_sample, load_real_set
from tests.support.patterns import create_near_scanner, render_rolled, try_extract

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


@cache
def extract_simulated(finger_id, scanner_index, sample):
    scanner = NAMED_SCANNERS[scanner_index % len(NAMED_SCANNERS)]
    return try_extract(
        render_seeded_sample(11, finger_id // 6, sample, scanner, FINGERS[finger_id % 6]).image
    )


def extract_distractors(finger_count):
    templates = (
        extract_simulated(finger, finger, sample) for finger in range(finger_count) for sample in range(3)
    )
    return list(filter(None, templates))


def split_real_set(name):
    """Return (finger id, sample, template) of the enrolment samples, and of the others."""
    dataset, _, templates = load_real_set(name)
    rows = list(zip(dataset.finger_ids, dataset.samples, templates, strict=True))
    return tuple(
        [row for row in rows if is_enrolment_sample(row[1]) == enrolled] for enrolled in (True, False)
    )


@pytest.mark.parametrize(
    ("name", "session", "device", "min_rates"),
    [
        ("nupt", "1", "nupt", (0.99, 0.98)),
        ("nupt", "2", "nupt", (0.99, 0.965)),
        ("scut", "1", "scanner2", (1, 0.95)),
    ],
)
def test_acceptance_at_the_default_threshold(name, session, device, min_rates):
    references, probes = split_real_set(name)
    owners = [finger_id for finger_id, _, _ in references]
    index = Index([template for *_, template in references] + extract_distractors(1000 - len(set(owners))))
    accepted = []
    for finger_id, sample, probe in probes:
        if (sample.session, sample.device) == (session, device):
            best = index.search(probe)[0]
            assert not best.match or owners[best.index] == finger_id
            scores = compute_scores(
                [template for owner, _, template in references if owner == finger_id], probe
            )
            accepted.append((scores.max() >= threshold_for(3), best.match))
    print(name, len(accepted), "attempts; accepted among 1 and 1,000 fingers:", np.mean(accepted, axis=0))
    assert (np.mean(accepted, axis=0) >= min_rates).all()


def test_prefilter_keeps_the_best_candidate_of_an_exhaustive_search():
    references, probes = (
        [row[2] for name in ("nupt", "scut") for row in split_real_set(name)[part]] for part in (0, 1)
    )
    references += extract_distractors(976)
    probes = probes[::2] + [
        extract_simulated(finger, finger + 1 + finger // 9 % 8, 3) for finger in range(300)
    ]
    prefilter, ranks = (
        load_matcher("elastic").build_prefilter([template.features for template in references]),
        [],
    )
    for probe in filter(None, probes):
        scores, coarse_scores = compute_scores(references, probe), prefilter(probe.features)
        if scores.max() >= threshold_for(len(scores)):
            ranks.append((coarse_scores > coarse_scores[scores.argmax()]).sum())
    # A shortlist of 15 among 3,000 is the fraction that the largest galleries get.
    for size, min_rate in ((SHORTLIST_SIZE, 0.995), (15, 0.99)):
        print(f"shortlist {size}: the same best candidate for {np.less(ranks, size).sum()} of {len(ranks)}")
        assert np.less(ranks, size).mean() >= min_rate


def apply_lengthwise(transform):
    return lambda image: (
        transform(image.T.copy()).T.copy() if len(image) > image.shape[1] else transform(image)
    )


def apply_barrel_distortion(image):
    y, x = np.indices(image.shape, np.float32) - np.float32(np.array(image.shape)[:, None, None] / 2)
    scale = (1 + 0.15 * (x * x + y * y) / (x * x + y * y).max()) / 1.06
    return cv2.remap(image, x * scale + image.shape[1] / 2, y * scale + len(image) / 2, cv2.INTER_LINEAR)


TRANSFORMS = {
    "half the pixels": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "10 % stretch": apply_lengthwise(lambda image: cv2.resize(image, None, fx=1.1, fy=1)),
    "barrel lens": apply_barrel_distortion,
    "two thirds of the length": apply_lengthwise(
        lambda image: image[:, image.shape[1] // 6 : -image.shape[1] // 6].copy()
    ),
    "rotated": np.rot90,
    "JPEG at 40": lambda image: cv2.imdecode(
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 0
    ),
}


@pytest.mark.parametrize("name", ["nupt", "mmcbnu"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_probes_transformed_as_by_another_scanner(name, transform):
    dataset, images, templates = load_real_set(name)
    indices = np.arange(len(images))[:: 1 + len(images) // 150]
    mated = dataset.finger_ids[indices, None] == dataset.finger_ids
    is_other_image = indices[:, None] != np.arange(len(images))
    probes = [try_extract(TRANSFORMS[transform](images[index])) for index in indices]
    eer = DetCurve.from_scores(
        compute_score_matrix(templates, probes)[is_other_image], mated[is_other_image]
    ).eer
    print(f"{name}, {transform}: EER {eer:.2%}, {probes.count(None)} of {len(probes)} unusable")
    assert eer <= 0.005


@pytest.mark.parametrize(
    ("reference_scanner", "probe_scanner", "rolls_deg", "min_rate"),
    [
        ("utfv", "pfv-c", (0, 45), 0.97),
        ("utfv", "pfv-c", (0, 60), 0.97),
        ("utfv", "pfv-c", (0, 75), 0.9),
        ("pfv-c", "pfv-c", (0, 75), 0.85),
        ("utfv", "30 mm", (0, 0), 0.95),
        ("30 mm", "30 mm", (0, 55), 0.95),
        ("open-wide", "open-wide", (-32, 33), 0.45),
    ],
)
def test_rolled_finger(reference_scanner, probe_scanner, rolls_deg, min_rate):
    scanners = [
        create_near_scanner() if name == "30 mm" else name for name in (reference_scanner, probe_scanner)
    ]
    accepted = []
    for person in range(100):
        pair = [
            try_extract(render_rolled(person, scanner, roll_deg * (-1) ** person, visit))
            for visit, scanner, roll_deg in zip((1, 2), scanners, rolls_deg, strict=True)
        ]
        accepted.append(all(pair) and compare(*pair).match)
    print(f"{reference_scanner} to {probe_scanner}, rolls {rolls_deg}: {sum(accepted)} of 100 accepted")
    assert np.mean(accepted) >= min_rate


def test_rolled_enrolment_covers_more_of_the_circumference():
    accepted = []
    for person in range(100):
        references = [
            try_extract(render_rolled(person, "open-wide", roll_deg, visit))
            for visit, roll_deg in enumerate((0, -30, 30), 3)
        ]
        probe = try_extract(render_rolled(person, "open-wide", 65 * (-1) ** person, 2))
        accepted.append([Index(references[:count]).search(probe)[0].match for count in (1, 3)])
    print("open-wide at 65 degrees, accepted with one and three captures:", np.sum(accepted, axis=0))
    assert np.mean(accepted, axis=0)[1] >= 0.95


def test_simulated_calibration_holds_on_real_images():
    dataset, _, templates = load_real_set("nupt")
    non_mated = np.triu(dataset.finger_ids[:, None] != dataset.finger_ids)
    scores = compute_score_matrix(templates, templates)[non_mated]
    rates = np.array([(scores >= score).mean() for score in (2, 3, 4)])
    print(f"nupt, {len(scores)} non-mated pairs: FMR at scores 2, 3 and 4:", rates)
    assert (rates <= [2e-2, 2e-3, 2e-4]).all()
    assert rates[0] >= 5e-4


@pytest.mark.parametrize("scanner", NAMED_SCANNERS)
def test_default_threshold_holds_on_a_named_scanner(scanner):
    images = (
        render_seeded_sample(21, index // 6, 0, scanner, FINGERS[index % 6]).image for index in range(200)
    )
    templates = list(filter(None, map(try_extract, images)))
    scores = np.concatenate(
        [compute_scores(templates[:index], templates[index]) for index in range(1, len(templates))]
    )
    print(f"{scanner}: {(scores >= threshold_for(1)).sum()} false matches in {len(scores)} pairs")
    assert (scores >= threshold_for(1)).mean() <= 1e-4
