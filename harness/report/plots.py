"""Draws the report's charts as PNG. Needs matplotlib, from the `harness` extra."""

import io
import math
import warnings
from collections.abc import Sequence
from statistics import NormalDist

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crossvein.arrays import Array
from harness.evaluation.error_rates import DetCurve
from harness.evaluation.metrics import group_by_device_pair
from harness.evaluation.result import Evaluation
from harness.evaluation.scoring import Scores
from harness.report.published import PAPERS
from harness.report.tables import build_eer_matrix, format_caption

_DET_TICKS = (1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8)
_MAX_HISTOGRAM_DEVICES = 10
_MATED_COLOUR, _NON_MATED_COLOUR = "#0a9b6a", "#d9731a"
_compute_probit = np.vectorize(NormalDist().inv_cdf)

# Dollar signs in device and matcher names must not be parsed as mathtext.
matplotlib.rcParams["text.parse_math"] = False


def plot_det_curves(evaluation: Evaluation) -> bytes | None:
    """Plot every run's pooled DET curve, or return None without both mated and non-mated pairs."""
    pooled = evaluation.pairs.pooled
    mated = evaluation.mated[pooled]
    if mated.all() or not mated.any():
        return None
    figure = Figure((7.5, 5), layout="constrained")
    axes = figure.subplots()
    for run in evaluation.runs:
        curve = DetCurve.from_scores(run.score[pooled], mated)
        indices = np.unique(np.searchsorted(-curve.fmr, -np.geomspace(1, 1e-6, 600)))
        x, y = (_compute_probit(np.clip(rates[indices], 6e-5, 0.99)) for rates in (curve.fmr, curve.fnmr))
        # The legend omits a label that starts with an underscore.
        axes.plot(x, y, label=f" {run.name}")
    ticks, limits = _compute_probit(_DET_TICKS), _compute_probit([5e-5, 0.9])
    labels = [f"{100 * tick:g}" for tick in _DET_TICKS]
    axes.set(xticks=ticks, yticks=ticks, xticklabels=labels, yticklabels=labels, xlim=limits, ylim=limits)
    axes.set(xlabel="False match rate, %", ylabel="False non-match rate, %")
    axes.set_title(format_caption("All devices", evaluation.dataset.simulated))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return _encode_png(figure)


def plot_eer_matrix(evaluation: Evaluation, run: Scores) -> bytes | None:
    """Plot the EER of each device pair, beside the published table if the protocol's paper has one."""
    devices, paper = evaluation.dataset.device_names, PAPERS.get(evaluation.protocol)
    published_eers = paper and paper.eer_percent.get(run.name.partition("@")[0])
    if len(devices) < 2 and not published_eers:
        return None
    height = max(4, 0.62 * len(devices) + 1)
    figure = Figure((height * (2.2 if published_eers else 1.1), height), layout="constrained")
    panels = figure.subplots(1, 2 if published_eers else 1, squeeze=False)[0]
    title = format_caption("EER %, this run", evaluation.dataset.simulated)
    _draw_matrix(panels[0], 100 * build_eer_matrix(evaluation, run.name), devices, title)
    if paper and published_eers:
        _draw_matrix(panels[1], np.array(published_eers), paper.devices, f"Published: {paper.source}")
    return _encode_png(figure)


def plot_histograms(evaluation: Evaluation, run: Scores) -> bytes | None:
    """Plot each device pair's score distributions, or return None for too many devices or no score."""
    devices, finite_scores = evaluation.dataset.device_names, run.score[np.isfinite(run.score)]
    if len(devices) > _MAX_HISTOGRAM_DEVICES or not len(finite_scores):
        return None
    groups = list(group_by_device_pair(evaluation.dataset, evaluation.pairs))
    column_count = min(len(devices), len(groups))
    row_count = math.ceil(len(groups) / column_count)
    height = max(1.35 * row_count, 2.8) + 0.4
    figure = Figure((max(1.9 * column_count, 5.5), height))
    figure.subplots_adjust(0.02, 0.3 / height, 0.98, 1 - 0.65 / height, 0.08, 0.65)
    bin_edges = np.histogram_bin_edges(finite_scores, 50)
    for number, (reference, probe, rows) in enumerate(groups, 1):
        axes, mated = figure.add_subplot(row_count, column_count, number, yticks=[]), evaluation.mated[rows]
        for mask, colour in ((~mated, _NON_MATED_COLOUR), (mated, _MATED_COLOUR)):
            counts = np.histogram(run.score[rows][mask], bin_edges)[0]
            axes.stairs(counts / max(int(counts.max()), 1), bin_edges, fill=True, color=colour, alpha=0.65)
        if run.threshold is not None:
            axes.axvline(run.threshold, color="black", linewidth=0.8, linestyle="--")
        axes.set_title(f"{reference} > {probe}", fontsize=8, pad=2)
        axes.tick_params(labelsize=7)
    title = format_caption("Scores: mated green, non-mated orange", evaluation.dataset.simulated)
    figure.suptitle(title, y=1 - 0.08 / height)
    return _encode_png(figure)


def _draw_matrix(axes: Axes, eer_percent: Array, devices: Sequence[str], title: str) -> None:
    axes.imshow(eer_percent, cmap="YlOrRd", vmin=0, vmax=50)
    for (row, column), value in np.ndenumerate(eer_percent):
        text, colour = "" if np.isnan(value) else f"{value:.1f}", "white" if value > 32 else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=9, color=colour)
    axes.set_xticks(range(len(devices)), devices, rotation=35, ha="right")
    axes.set_yticks(range(len(devices)), devices)
    axes.set(xlabel="Probe", ylabel="Reference")
    axes.set_title(title, fontsize=10)


def _encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    # Matplotlib warns of glyphs that its font lacks; the report's tables show those names in full.
    with warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()
