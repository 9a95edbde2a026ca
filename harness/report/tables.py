"""Formats an evaluation's metrics as tables of text, for the terminal, HTML, CSV and LaTeX."""

from dataclasses import dataclass

import numpy as np

from crossvein.arrays import Array
from harness.evaluation.metrics import Metrics
from harness.evaluation.mislabels import FingerEvidence
from harness.evaluation.result import Evaluation


@dataclass(frozen=True)
class Table:
    """Formatted cells. `simulated` is whether they were measured on simulated images."""

    title: str
    header: list[str]
    rows: list[list[str]]
    simulated: bool

    @property
    def caption(self) -> str:
        return format_caption(self.title, self.simulated)


def format_caption(title: str, simulated: bool) -> str:
    """Return `title`, marked if the data are simulated."""
    return f"{title} (simulated images)" if simulated else title


def format_percent(fraction: float | None) -> str:
    """Return `fraction` in percent with two decimals, or "n/a" for None."""
    return "n/a" if fraction is None else f"{100 * fraction:.2f}"


def build_overview_table(evaluation: Evaluation) -> Table:
    """Return one row of pooled metrics per matcher."""
    rows = [
        [name, *_format_metrics(metrics).values(), str(len(metrics["unusable_images"]))]
        for name, metrics in evaluation.metrics.items()
    ]
    header = ["Matcher", *_get_metric_titles(evaluation), "Unusable images"]
    return Table("All devices together", header, rows, evaluation.dataset.simulated)


def build_device_pair_table(evaluation: Evaluation) -> Table:
    """Return one row per matcher, reference device and probe device."""
    rows = [
        [name, entry["reference"], entry["probe"], *_format_metrics(entry).values()]
        for name, metrics in evaluation.metrics.items()
        for entry in metrics["device_pairs"]
    ]
    header = ["Matcher", "Reference", "Probe", *_get_metric_titles(evaluation)]
    return Table("Each pair of devices", header, rows, evaluation.dataset.simulated)


def build_eer_matrix(evaluation: Evaluation, matcher_name: str) -> Array:
    """Return the EERs indexed by reference and probe device id; NaN where none was measured."""
    devices = evaluation.dataset.device_names
    matrix = np.full((len(devices), len(devices)), np.nan)
    for entry in evaluation.metrics[matcher_name]["device_pairs"]:
        matrix[devices.index(entry["reference"]), devices.index(entry["probe"])] = entry["eer"]
    return matrix


def build_eer_table(evaluation: Evaluation) -> Table:
    """Return the EER matrices of all matchers, one below the other."""
    devices = evaluation.dataset.device_names
    rows = [
        [name, device, *(format_percent(None if np.isnan(eer) else eer) for eer in eers)]
        for name in evaluation.metrics
        for device, eers in zip(devices, build_eer_matrix(evaluation, name), strict=True)
    ]
    header = ["Matcher", "Reference", *devices]
    return Table("EER % by reference and probe", header, rows, evaluation.dataset.simulated)


def build_mislabel_table(evaluation: Evaluation) -> Table:
    """Return one row per matcher and image that matches another finger and not its own."""
    rows = [
        [name, entry["image"], *_format_evidence(entry["labelled"]), *_format_evidence(entry["matched"])]
        for name, metrics in evaluation.metrics.items()
        for entry in metrics["mislabelled_images"]
    ]
    header = ["Matcher", "Image", "Labelled finger", "Matches with it", "Matched finger", "Matches with that"]
    return Table("Possibly mislabelled images", header, rows, evaluation.dataset.simulated)


def build_roll_table(evaluation: Evaluation) -> Table:
    """Return one row per matcher and non-empty range of estimated roll."""
    return _build_pose_table(evaluation, "roll_deg", "Errors by estimated roll", "Roll, degrees")


def build_overlap_table(evaluation: Evaluation) -> Table:
    """Return one row per matcher and non-empty range of estimated overlap."""
    return _build_pose_table(evaluation, "overlap_percent", "Errors by estimated overlap", "Overlap %")


def _build_pose_table(evaluation: Evaluation, key: str, title: str, range_title: str) -> Table:
    rows = [
        [
            name,
            entry["range"],
            f"{entry['false_non_matches']:,} of {entry['mated']:,}",
            format_percent(entry["fnmr"]),
            f"{entry['false_matches']:,}",
        ]
        for name, metrics in evaluation.metrics.items()
        if metrics["errors_by_pose"]
        for entry in metrics["errors_by_pose"][key]
        if entry["mated"] or entry["false_matches"]
    ]
    header = ["Matcher", range_title, "False non-matches", "FNMR %", "False matches"]
    return Table(title, header, rows, evaluation.dataset.simulated)


def _format_evidence(evidence: FingerEvidence) -> list[str]:
    best_score = "" if evidence["best_score"] is None else f", best score {evidence['best_score']:.3g}"
    counts = f"{evidence['matches']} of {evidence['comparisons']}{best_score}"
    return [f"subject {evidence['subject']}, finger {evidence['finger']}", counts]


def _get_metric_titles(evaluation: Evaluation) -> list[str]:
    return list(_format_metrics(next(iter(evaluation.metrics.values()))))


def _format_metrics(metrics: Metrics) -> dict[str, str]:
    """Return the cells by column title."""

    def format_with_interval(key: str) -> str:
        bounds = metrics["intervals"] and metrics["intervals"][key]
        interval = f" ({format_percent(bounds[0])} to {format_percent(bounds[1])})" if bounds else ""
        return format_percent(metrics[key]) + interval

    def format_count(error_key: str, total_key: str) -> str:
        error_count = metrics[error_key]
        return f"{'n/a' if error_count is None else format(error_count, ',')} of {metrics[total_key]:,}"

    if "rank1" in metrics:
        return {
            "Rank 1 %": format_percent(metrics["rank1"]),
            "FNIR %": format_percent(metrics["fnir"]),
            "FPIR %": format_percent(metrics["fpir"]),
            "Enrolled / other searches": f"{metrics['mated_searches']:,} / {metrics['non_mated_searches']:,}",
        }
    return {
        "EER %": format_with_interval("eer"),
        "FMR1000 %": format_with_interval("fmr1000"),
        "False matches": format_count("false_matches", "non_mated"),
        "False non-matches": format_count("false_non_matches", "mated"),
    }
