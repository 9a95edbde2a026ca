"""Writes an evaluation's output directory."""

import json
from pathlib import Path

from agent.storage.atomic_file import write_atomic
from harness.evaluation.result import Evaluation
from harness.report import tables
from harness.report.exports import list_table_paths, write_scores, write_table
from harness.report.page import render_report

REPORT_NAME = "report.html"
_SCORES_NAME, _METRICS_NAME = "scores.csv", "metrics.json"
_TABLE_BUILDERS = {
    "tables/overview": tables.build_overview_table,
    "tables/device-pairs": tables.build_device_pair_table,
    "tables/eer-matrix": tables.build_eer_table,
    "tables/mislabelled-images": tables.build_mislabel_table,
    "tables/errors-by-roll": tables.build_roll_table,
    "tables/errors-by-overlap": tables.build_overlap_table,
}


def list_result_paths(output_directory: Path) -> list[Path]:
    """Return the files that `write_results` replaces."""
    paths = [output_directory / name for name in (_SCORES_NAME, _METRICS_NAME, REPORT_NAME)]
    return paths + [path for stem in _TABLE_BUILDERS for path in list_table_paths(output_directory / stem)]


def write_results(evaluation: Evaluation, output_directory: Path, embed_images: bool = True) -> None:
    """Write the scores, metrics, tables and report. Only its owner can read the report."""
    (output_directory / "tables").mkdir(parents=True, exist_ok=True)
    write_scores(evaluation, output_directory / _SCORES_NAME)
    metrics_text = json.dumps(evaluation.summary, indent=1, allow_nan=False)
    (output_directory / _METRICS_NAME).write_text(metrics_text + "\n")
    for stem, build_table in _TABLE_BUILDERS.items():
        write_table(build_table(evaluation), output_directory / stem)
    report = render_report(evaluation, embed_images)
    write_atomic(output_directory / REPORT_NAME, report.encode(errors="backslashreplace"))
