"""Error rates and their confidence intervals. A NaN score is a failure to acquire, and never matches."""

import itertools
from dataclasses import dataclass

import numpy as np

from crossvein.arrays import Array

_RESAMPLE_COUNT = 200
_MAX_THRESHOLD_COUNT = 2000
_ROWS_PER_CHUNK = 1024


@dataclass(frozen=True)
class DetCurve:
    """FMR and FNMR at increasing thresholds. The last threshold is above every score."""

    fmr: Array
    fnmr: Array

    @classmethod
    def from_scores(cls, scores: Array, mated: Array) -> DetCurve:
        """Use every distinct score as a threshold. The mask `mated` must contain both classes."""
        usable = ~np.isnan(scores)
        thresholds, ranks = np.unique(scores[usable], return_inverse=True)
        bins = np.zeros(len(scores), np.intp)
        bins[usable] = ranks + 1
        return cls.from_histograms(
            *(np.bincount(bins[mask], minlength=len(thresholds) + 1) for mask in (mated, ~mated))
        )

    @classmethod
    def from_histograms(cls, mated_counts: Array, non_mated_counts: Array) -> DetCurve:
        """Build the curve from histograms whose bin k counts the scores that reach exactly k thresholds."""
        mated_totals, non_mated_totals = np.cumsum(mated_counts), np.cumsum(non_mated_counts)
        return cls(1 - non_mated_totals / non_mated_totals[-1], mated_totals / mated_totals[-1])

    @property
    def eer(self) -> float:
        """The equal error rate, interpolated linearly between two adjacent thresholds."""
        difference = self.fnmr - self.fmr
        index = int(np.argmax(difference >= 0))
        if index == 0:
            return float(self.fnmr[0])
        fraction = difference[index - 1] / (difference[index - 1] - difference[index])
        return float(self.fnmr[index - 1] + fraction * (self.fnmr[index] - self.fnmr[index - 1]))

    def get_fnmr(self, max_fmr: float) -> float:
        """Return the lowest FNMR at an FMR of at most `max_fmr`."""
        return float(self.fnmr[np.argmax(self.fmr <= max_fmr + 1e-12)])


def find_threshold(non_mated_scores: Array, max_fmr: float) -> float:
    """Return the lowest threshold with an FMR of at most `max_fmr`, or -inf if every threshold has that."""
    usable_scores = non_mated_scores[~np.isnan(non_mated_scores)]
    index = len(usable_scores) - 1 - int(max_fmr * len(non_mated_scores))
    return float(np.nextafter(np.partition(usable_scores, index)[index], np.inf)) if index >= 0 else -np.inf


def compute_intervals(
    scores: Array, mated: Array, subject_ids: tuple[Array, Array]
) -> dict[str, list[float]] | None:
    """Return 95 % bootstrap intervals of `eer` and `fmr1000`, or None with fewer than three subjects.

    `subject_ids` gives each pair's reference and probe subject. Subjects are resampled, not pairs, because
    pairs with a common subject are not independent.
    """
    is_present = np.bincount(np.concatenate(subject_ids)) > 0
    subject_count = int(is_present.sum())
    mated_scores = np.unique(scores[mated & ~np.isnan(scores)])
    if subject_count < 3 or not len(mated_scores):
        return None
    # The lowest FMR for a given FNMR is always at a mated score.
    thresholds = mated_scores[:: 1 + len(mated_scores) // _MAX_THRESHOLD_COUNT]
    thresholds = np.unique([thresholds, np.nextafter(thresholds, np.inf)])
    bins = np.where(np.isnan(scores), 0, np.searchsorted(thresholds, scores, side="right"))

    probabilities = np.full(subject_count, 1 / subject_count)
    draw_counts = np.random.default_rng(0).multinomial(subject_count, probabilities, _RESAMPLE_COUNT)
    # A pair's weight is the product of its subjects' draw counts. A within-subject pair takes its second
    # factor from an extra row of ones.
    factors = np.vstack([draw_counts.T, np.ones(_RESAMPLE_COUNT)]).astype(np.float32, order="C")
    first, second = ((np.cumsum(is_present) - 1)[ids] for ids in subject_ids)
    first, second = (
        np.minimum(first, second),
        np.where(first == second, subject_count, np.maximum(first, second)),
    )
    histograms = (
        _resample_histograms(bins[mask], first[mask], second[mask], factors, len(thresholds) + 1)
        for mask in (mated, ~mated)
    )
    curves = [
        DetCurve.from_histograms(mated_counts, non_mated_counts)
        for mated_counts, non_mated_counts in zip(*histograms, strict=True)
        if mated_counts.any() and non_mated_counts.any()
    ]
    rates = [(curve.eer, curve.get_fnmr(1e-3)) for curve in curves]
    eer, fmr1000 = np.quantile(rates, [0.025, 0.975], axis=0).T.tolist()
    return {"eer": eer, "fmr1000": fmr1000}


def _resample_histograms(bins: Array, first: Array, second: Array, factors: Array, bin_count: int) -> Array:
    """Return one histogram of `bins` per resample, weighting each pair by two rows of `factors`."""
    shape = (bin_count, len(factors), len(factors))
    keys, pair_counts = np.unique(np.ravel_multi_index((bins, first, second), shape), return_counts=True)
    bins, first, second = np.unravel_index(keys, shape)
    histograms = np.zeros((bin_count, factors.shape[1]))
    starts = np.union1d(np.flatnonzero(np.diff(bins)) + 1, np.arange(0, len(keys), _ROWS_PER_CHUNK))
    for start, stop in itertools.pairwise([*starts.tolist(), len(keys)]):
        weights = factors[first[start:stop]] * factors[second[start:stop]]
        histograms[bins[start]] += pair_counts[start:stop].astype(np.float32) @ weights
    return histograms.T
