"""The descriptor's contrastive loss: a part of one view must identify its position in another view.

A window is a row of adjacent strips. Single strips train local distinctiveness. Whole windows penalise
features that repeat along the finger, which cause the high scores of non-mated pairs.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossvein.matchers.elastic.features import QUANTIZATION_THRESHOLD
from crossvein.matchers.elastic.layout import STRIP_COLUMNS
from harness.training.loop import enable_autocast

_STRIP_COUNT = 5
_ANCHORS_PER_PAIR, _NEGATIVES_PER_PAIR, _MAX_NEGATIVE_COUNT = 8, 40, 2048
_MAX_CORRESPONDENCE_MM = 0.5
# Log weights of the negatives that share the anchor's position on the finger, or its fixed pattern.
_ALONG_LOG_WEIGHT, _ROW_LOG_WEIGHT, _PATTERN_LOG_WEIGHT = 2.5, 1, 3
_ALONG_SIGMA_MM, _ROW_SIGMA = 2, 4
_STRIP_WEIGHT, _WINDOW_WEIGHT, _COARSE_WEIGHT = 0.5, 0.5, 0.5
_PADDING = 8


class _Cells(NamedTuple):
    """The centres of strips. The fields broadcast to (..., window, strip)."""

    pair: Tensor
    row: Tensor
    column: Tensor

    def halve_resolution(self) -> _Cells:
        return _Cells(self.pair, self.row // 2, self.column // 2)


class _Counts(NamedTuple):
    """Agreement and overlap, with the axes (those two, strip, anchor, candidate)."""

    positive: Tensor
    pattern_negative: Tensor
    negative: Tensor

    def sum_strips(self) -> _Counts:
        return _Counts(*(counts.sum(1, keepdim=True) for counts in self))


class WindowLoss(nn.Module):
    """InfoNCE over quantized features, with a learned temperature for each of its three terms."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.tensor([0.75, 0.6, 1.6]).log())
        self.fine_strip = nn.Buffer(torch.cartesian_prod(torch.arange(-6, 6), torch.arange(-4, 4)))
        # A coarse strip has the spacing of the words that the pose search compares.
        self.coarse_strip = nn.Buffer(torch.cartesian_prod(torch.arange(-3, 4, 2), torch.arange(1)))

    def forward(self, fine: Tensor, coarse: Tensor, valid: Tensor, coordinates: Tensor) -> Tensor:
        """All arguments have the axes (view, pair, channel, row, column); `valid` is per fine cell.

        The first view of pair `k` and the second of pair `k ^ 1` share their scanner and fixed pattern.
        """
        _, pair_count, _, row_count, column_count = fine.shape
        anchors, negatives = _sample_anchors(coordinates), _sample_negatives(coordinates)
        pair, row, column = anchors
        anchor_coordinates = coordinates[0, pair, :, row, column].nan_to_num(-999)
        offsets = coordinates[1].nan_to_num(999).flatten(2)[pair] - anchor_coordinates[..., None]
        squared_distance, nearest = offsets.square().sum(2).min(2)
        weight = (squared_distance < _MAX_CORRESPONDENCE_MM**2) * valid[0, pair, 0, row, column]
        true_row, true_column = nearest // column_count, nearest % column_count

        # Non-mated fingers are aligned joint to joint, so what depends on the position is no evidence.
        along_mm = coordinates[:, :, 0, row_count // 2].nan_to_num(999)
        anchor_mm, negative_mm = (
            along_mm[view, cells.pair[:, 0], cells.column[:, _STRIP_COUNT // 2]]
            for view, cells in enumerate((anchors, negatives))
        )
        log_weights = (
            _ALONG_LOG_WEIGHT * _evaluate_gaussian(anchor_mm[:, None] - negative_mm, _ALONG_SIGMA_MM)
            + _ROW_LOG_WEIGHT * _evaluate_gaussian(row - negatives.row.T, _ROW_SIGMA)
            + math.log(pair_count / 2) * (pair ^ 1 == negatives.pair.T)
        ).masked_fill(pair == negatives.pair.T, -99) - 1
        same_pattern = _Cells(pair ^ 1, row, column)

        # Parallax displaces deep veins across the finger, so an adjacent row may be the fine positive.
        positives = _Cells(pair, torch.stack([true_row - 1, true_row, true_row + 1]), true_column)
        cells = (anchors, positives, same_pattern, negatives)
        fine_counts = _count_agreement(_quantize(fine) * valid, self.fine_strip, cells, weight)
        # The pose search takes steps of several cells, so the coarse positive is displaced at random.
        positives = _Cells(
            pair,
            (true_row - row % 2 + torch.randint_like(row, -1, 3)).clamp(0, row_count - 1)[None],
            (true_column - column % 2 + torch.randint_like(column, -2, 4)).clamp(0, column_count - 1),
        )
        coarse = torch.stack([_quantize(coarse[0], threshold=0), _quantize(coarse[1])]) * erode_mask(valid)
        coarse_cells = (cells.halve_resolution() for cells in (anchors, positives, same_pattern, negatives))
        coarse_counts = _count_agreement(coarse, self.coarse_strip, tuple(coarse_cells), weight)

        scales, window_weight = self.log_scales.exp(), weight.mean(1)[None].square()
        terms = (
            (_STRIP_WEIGHT, fine_counts, weight.T, 75),
            (_WINDOW_WEIGHT, fine_counts.sum_strips(), window_weight, 300),
            (_COARSE_WEIGHT, coarse_counts.sum_strips(), window_weight, 15),
        )
        losses = [
            factor * _compute_info_nce(counts, prior, scale, log_weights, anchor_weight)
            for (factor, counts, anchor_weight, prior), scale in zip(terms, scales, strict=True)
        ]
        return torch.stack(losses).sum()


def erode_mask(valid: Tensor) -> Tensor:
    """Halve the resolution of `valid`, keeping only positions that are wholly valid."""
    return -functional.max_pool3d(-valid, (1, 2, 2))


def _sample_anchors(coordinates: Tensor) -> _Cells:
    """Return equally many windows of each pair's first view, in rows that the second view shows too."""
    first, second = coordinates[:, :, 1].nanmean(3)
    is_shared = ((first[:, :, None] - second[:, None]).abs() < _MAX_CORRESPONDENCE_MM).any(2)
    rows = (is_shared[:, 1:-1] + torch.rand_like(first[:, 1:-1])).topk(_ANCHORS_PER_PAIR).indices + 1
    pairs = torch.arange(len(rows), device=rows.device)[:, None].expand_as(rows)
    return _create_windows(pairs.flatten(), rows.flatten(), coordinates.shape[-1])


def _sample_negatives(coordinates: Tensor) -> _Cells:
    _, pair_count, _, row_count, column_count = coordinates.shape
    count = min(_NEGATIVES_PER_PAIR * pair_count, _MAX_NEGATIVE_COUNT)
    pairs = torch.randint(pair_count, (count,), device=coordinates.device)
    return _create_windows(pairs, torch.randint_like(pairs, 1, row_count - 1), column_count)


def _create_windows(pairs: Tensor, rows: Tensor, column_count: int) -> _Cells:
    first_columns = torch.randint_like(rows, 2, column_count - 2 - STRIP_COLUMNS * (_STRIP_COUNT - 1))
    offsets = STRIP_COLUMNS * torch.arange(_STRIP_COUNT, device=rows.device)
    return _Cells(pairs[:, None], rows[:, None], first_columns[:, None] + offsets)


def _evaluate_gaussian(distance: Tensor, sigma: float) -> Tensor:
    return (-(distance / sigma).square().clamp(max=32) / 2).exp()


def _quantize(features: Tensor, threshold: float = QUANTIZATION_THRESHOLD) -> Tensor:
    """Return the values that templates store, with a straight-through gradient."""
    return features + (features.sign() * (features.abs() > threshold) - features).detach()


def _count_agreement(features: Tensor, strip: Tensor, cells: tuple[_Cells, ...], weight: Tensor) -> _Counts:
    """`cells` holds anchors, candidate positives, same-pattern negatives and negatives.

    `strip` lists the (row, column) offsets of a strip's cells. Anchor strips of zero `weight` are left out.
    """
    padded = functional.pad(features, (_PADDING,) * 4).permute(0, 1, 3, 4, 2).contiguous()
    down, right = strip.T + _PADDING

    def gather_strips(view: int, centres: _Cells) -> Tensor:
        """Return the axes (..., strip, window, feature)."""
        pair, row, column = (axis.mT[..., None] for axis in centres)
        indices = (pair * padded.shape[2] + row + down) * padded.shape[3] + column + right
        return padded[view].flatten(0, 2).index_select(0, indices.flatten()).view(*indices.shape[:-1], -1)

    anchors, positives, same_pattern, negatives = map(gather_strips, (0, 1, 1, 1), cells, strict=True)
    anchors = anchors * weight.T[..., None]
    positive, pattern_negative = (
        torch.stack([products.sum(-1), products.square().sum(-1)]).permute(0, 2, 3, 1)
        for products in (anchors * positives, anchors * same_pattern[None])
    )
    with enable_autocast():
        negative = torch.stack([anchors, anchors.square()]) @ torch.stack([negatives, negatives.square()]).mT
    # All strips of a window take the same candidate: choosing for each would reward random features.
    best = positive[0].sum(0).argmax(1)[None, None, :, None]
    return _Counts(positive.take_along_dim(best, 3), pattern_negative, negative.float())


def _compute_info_nce(
    counts: _Counts, overlap_prior: float, scale: Tensor, log_weights: Tensor, anchor_weight: Tensor
) -> Tensor:
    """Return the mean loss. The axes of `log_weights` are (anchor, negative)."""
    positive, pattern_negative, negative = (
        scale * agreement * (overlap + overlap_prior).rsqrt() for agreement, overlap in counts
    )
    partition = (
        (negative + log_weights).logsumexp(2).logaddexp(pattern_negative[..., 0] + _PATTERN_LOG_WEIGHT)
    )
    # One threshold serves all fingers, so each anchor also competes with the negatives of the others.
    mean_partition = partition.flatten().logsumexp(0) - math.log(partition.numel())
    losses = functional.softplus(partition.logaddexp(mean_partition) - math.log(2) - positive[..., 0])
    return (losses * anchor_weight).sum() / (anchor_weight.sum() + 1)
