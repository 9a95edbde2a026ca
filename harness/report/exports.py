"""Writes tables as CSV and LaTeX, and scores in the formats of the harness, bob and pyeer."""

import csv
import io
import re
from pathlib import Path

import numpy as np

from agent.storage.csv_escape import escape_formula, escape_path
from harness.evaluation.result import Evaluation
from harness.report.tables import Table

_ROWS_PER_WRITE = 65_536
_BOB_COLUMNS = ("probe_template_id", "probe_subject_id", "bio_ref_template_id", "bio_ref_subject_id", "score")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "[": "{[}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "\n": " ",
    }
)


def write_scores(evaluation: Evaluation, path: Path) -> None:
    """Write `scores.csv`, with one row per run and pair."""
    pairs = evaluation.pairs
    # Quoting each name once is several times faster than `csv.writer` on every row.
    names = [_quote_cell(escape_path(sample.name)) for sample in evaluation.dataset.samples]
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write("matcher,reference,probe,mated,score,match\n")
        for run in evaluation.runs:
            run_name = _quote_cell(escape_formula(run.name))
            matches = run.score >= (np.inf if run.threshold is None else run.threshold)
            columns = pairs.reference, pairs.probe, evaluation.mated, run.score, matches
            for start in range(0, len(pairs), _ROWS_PER_WRITE):
                rows = zip(
                    *(column[start : start + _ROWS_PER_WRITE].tolist() for column in columns), strict=True
                )
                lines = [
                    f"{run_name},{names[reference]},{names[probe]},{'01'[mated]},"
                    f"{f'{score:.10g}' if score == score else ''},{'01'[match]}\n"
                    for reference, probe, mated, score, match in rows
                ]
                file.write("".join(lines))


def list_table_paths(stem: Path) -> list[Path]:
    """Return the CSV and LaTeX files that `write_table` writes for `stem`."""
    return [stem.with_suffix(".csv"), stem.with_suffix(".tex")]


def write_table(table: Table, stem: Path) -> None:
    """Write `table` to `stem` with the suffixes .csv and .tex. Both state whether images are simulated."""
    (csv_path, latex_path), rows = list_table_paths(stem), [table.header, *table.rows]
    if table.simulated:
        rows = [[*table.header, "Images"], *([*row, "simulated"] for row in table.rows)]
    with csv_path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    header_line, *row_lines = (
        " & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\"
        for row in [table.header, *table.rows]
    )
    lines = [
        r"\begin{table}",
        rf"\caption{{{table.caption.translate(_LATEX_ESCAPES)}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        header_line,
        r"\hline",
        *row_lines,
        r"\end{tabular}",
        r"\end{table}",
    ]
    latex_path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def export_scores(evaluation: Evaluation, output_directory: Path) -> None:
    """Write each run's pooled scores for bob and pyeer.

    Neither tool counts failures to acquire, so an unusable pair gets a score below all others.
    """
    dataset, pairs, pooled = evaluation.dataset, evaluation.pairs, evaluation.pairs.pooled
    names = np.array([escape_path(sample.name) for sample in dataset.samples], object)
    label_columns = [
        labels[indices[pooled]]
        for indices in (pairs.probe, pairs.reference)
        for labels in (names, dataset.finger_ids)
    ]
    output_directory.mkdir(exist_ok=True)
    for number, run in enumerate(evaluation.runs, 1):
        stem = f"{number}-{re.sub(r'[^A-Za-z0-9-]+', '_', run.name)[-60:]}{'-simulated' * dataset.simulated}"
        score = np.nan_to_num(run.score, nan=np.nanmin(run.score, initial=0) - 1)
        for kind, mask in (("genuine", evaluation.mated), ("impostor", ~evaluation.mated)):
            np.savetxt(output_directory / f"{stem}-pyeer-{kind}.txt", score[pooled & mask], "%.10g")
        with (output_directory / f"{stem}-bob.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(_BOB_COLUMNS)
            writer.writerows(zip(*label_columns, score[pooled], strict=True))


def _quote_cell(text: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow([text])
    return buffer.getvalue().removesuffix("\r\n")
