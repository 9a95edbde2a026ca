from dataclasses import replace

import numpy as np
import pytest

from harness.report.exports import export_scores, write_scores, write_table
from harness.report.tables import Table
from tests.harness.support import read_csv_rows

# Returned by `get_eer_stats` of pyeer 0.5.6 for the files that `export_scores` writes from `evaluation`.
PYEER_EER = 0.0888468


def test_pyeer_files_contain_each_class(evaluation, tmp_path):
    export_scores(evaluation, tmp_path)
    genuine, impostor = (
        np.loadtxt(tmp_path / f"1-a_b-simulated-pyeer-{kind}.txt") for kind in ("genuine", "impostor")
    )
    score = evaluation.runs[0].score
    assert genuine[0] < np.nanmin(score)
    assert genuine[1:] == pytest.approx(score[evaluation.mated][1:])
    assert impostor == pytest.approx(score[~evaluation.mated])


def test_eer_equals_the_stored_pyeer_result(evaluation):
    assert evaluation.metrics["a&b"]["eer"] == pytest.approx(PYEER_EER, abs=0.002)


def test_bob_subject_ids_are_equal_for_mated_pairs(evaluation, tmp_path):
    export_scores(evaluation, tmp_path)
    rows = read_csv_rows(tmp_path / "1-a_b-simulated-bob.csv")
    assert [row["probe_subject_id"] == row["bio_ref_subject_id"] for row in rows] == evaluation.mated.tolist()


def test_score_file_quotes_names_and_escapes_formulas(evaluation, tmp_path):
    evaluation.dataset.samples[0] = replace(evaluation.dataset.samples[0], path='=a,"b"\n.png')
    write_scores(evaluation, tmp_path / "scores.csv")
    rows = read_csv_rows(tmp_path / "scores.csv")
    assert len(rows) == len(evaluation.pairs)
    assert list(rows[0].values()) == ["a&b", './=a,"b"\n.png', "0-0-0-1.png", "1", "", "0"]


def test_table_is_escaped_and_marked_as_simulated(tmp_path):
    write_table(Table("EER %", ["Matcher"], [["=a_b"]], True), tmp_path / "table")
    assert read_csv_rows(tmp_path / "table.csv") == [{"Matcher": "'=a_b", "Images": "simulated"}]
    latex = (tmp_path / "table.tex").read_text()
    assert r"\caption{EER \% (simulated images)}" in latex
    assert r"=a\_b \\" in latex
