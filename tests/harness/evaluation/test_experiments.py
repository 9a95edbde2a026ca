import json

from tests.harness.support import invoke_harness, read_csv_rows


def test_swap_tests_each_training_set_on_held_out_subjects(simulated_directory, tmp_path):
    invoke_harness(
        "swap", simulated_directory, "--matcher", "tests.harness.matchers:MeanRow", "--out", tmp_path
    )
    assert [row["Trained on"] for row in read_csv_rows(tmp_path / "swap.csv")] == [
        "plus-fr",
        "plus-led",
        "combined",
    ]
    assert json.loads((tmp_path / "training-1/metrics.json").read_text())["images"] == 48
