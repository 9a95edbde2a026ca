"""Finds images that match another finger and not their own."""

from typing import TypedDict

import numpy as np

from crossvein.arrays import Array
from harness.datasets.dataset import Dataset, Sample
from harness.evaluation.error_rates import find_threshold
from harness.evaluation.protocols import Pairs, is_mated
from harness.evaluation.scoring import Scores


class FingerEvidence(TypedDict):
    """The usable comparisons of one image with the images of one finger."""

    subject: str
    finger: str
    matches: int
    comparisons: int
    best_score: float | None


class MislabelledImage(TypedDict):
    image: str
    labelled: FingerEvidence
    matched: FingerEvidence


def find_mislabelled_images(dataset: Dataset, pairs: Pairs, run: Scores) -> list[MislabelledImage]:
    """Return the suspect images, by decreasing score against the other finger.

    An image is listed if it matches in more than half of its comparisons with another finger, and in fewer
    than half with its own. With calibrated scores, where chance matches are rare, one match with another
    finger suffices if every comparison with its own fails.
    """
    mated, usable = is_mated(dataset, pairs), ~np.isnan(run.score)
    threshold = _choose_threshold(run, mated)
    matches = run.score >= threshold

    def count_per_sample(mask: Array) -> Array:
        indices = np.concatenate([pairs.reference[mask], pairs.probe[mask]])
        return np.bincount(indices, minlength=len(dataset.samples))

    own_matches, own_comparisons = count_per_sample(matches & mated), count_per_sample(usable & mated)
    is_suspect = (count_per_sample(matches & ~mated) > 0) & (2 * own_matches < own_comparisons.clip(1))
    # Each comparison of a suspect, from the suspect's side, sorted by suspect.
    forward, backward = usable & is_suspect[pairs.reference], usable & is_suspect[pairs.probe]
    suspects = np.concatenate([pairs.reference[forward], pairs.probe[backward]])
    order = np.argsort(suspects, kind="stable")
    others = np.concatenate([pairs.probe[forward], pairs.reference[backward]])[order]
    scores = np.concatenate([run.score[forward], run.score[backward]])[order]
    indices, starts, counts = np.unique(suspects[order], return_index=True, return_counts=True)
    entries = [
        _examine_suspect(dataset, index, others[start:stop], scores[start:stop], threshold)
        for index, start, stop in zip(indices, starts, starts + counts, strict=True)
    ]
    entries = [entry for entry in entries if _is_conclusive(entry, run.threshold is not None)]
    return sorted(entries, key=lambda entry: -(entry["matched"]["best_score"] or 0))


def _choose_threshold(run: Scores, mated: Array) -> float:
    if run.threshold is not None:
        return run.threshold
    mated_scores, non_mated_scores = (run.score[mask & ~np.isnan(run.score)] for mask in (mated, ~mated))
    if not len(mated_scores) or not len(non_mated_scores):
        return np.inf
    # Mislabelled images give the top non-mated scores, so a fixed low FMR would hide them. They give fewer
    # such scores than half the mated pairs, and those lie nearer to the mated median than to the other.
    max_fmr = min(len(mated_scores) / 2 / len(non_mated_scores), 0.25)
    midpoint = float(np.median(mated_scores) + np.median(non_mated_scores)) / 2
    return max(float(np.nextafter(midpoint, np.inf)), find_threshold(non_mated_scores, max_fmr))


def _examine_suspect(
    dataset: Dataset, index: int, others: Array, scores: Array, threshold: float
) -> MislabelledImage:
    finger_ids = dataset.finger_ids[others]
    is_own = finger_ids == dataset.finger_ids[index]
    best_row = np.where(is_own, -np.inf, scores).argmax()
    labelled = _summarize_scores(dataset.samples[index], scores[is_own], threshold)
    matched = _summarize_scores(
        dataset.samples[others[best_row]], scores[finger_ids == finger_ids[best_row]], threshold
    )
    return {"image": dataset.samples[index].name, "labelled": labelled, "matched": matched}


def _is_conclusive(entry: MislabelledImage, is_calibrated: bool) -> bool:
    labelled, matched = entry["labelled"], entry["matched"]
    fails_own_finger = labelled["comparisons"] > 0 and labelled["matches"] == 0
    fits_other_finger = matched["matches"] > max(matched["comparisons"] / 2, labelled["matches"])
    return fits_other_finger or (is_calibrated and fails_own_finger)


def _summarize_scores(sample: Sample, scores: Array, threshold: float) -> FingerEvidence:
    return {
        "subject": sample.subject,
        "finger": sample.finger,
        "matches": int((scores >= threshold).sum()),
        "comparisons": len(scores),
        "best_score": float(scores.max()) if len(scores) else None,
    }
