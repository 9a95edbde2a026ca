import shutil
import stat

import pytest
from PIL import Image

from crossvein import InputError
from tests.harness.support import invoke_harness, read_csv_rows, run_evaluation
from tests.support.samples import render_sample

MANIFEST = "path,device,subject,finger,sample\na.png,one,1,L,1\nb.png,one,1,L,2\nc.png,one,2,L,1\n"
SCORES = "reference,probe,score\na.png,b.png,9\na.png,c.png,1\n"
MEAN_ROW = "tests.harness.matchers:MeanRow"


@pytest.fixture
def directory(tmp_path):
    """A data set in which a.png and b.png are mated, and c.png is another subject."""
    for name, image in {"a": render_sample(1), "b": render_sample(1, 1), "c": render_sample(2)}.items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    (tmp_path / "manifest.csv").write_text(MANIFEST)
    return tmp_path


def test_unusable_image_counts_as_a_non_match(directory):
    (directory / "d.png").write_text("corrupt")
    (directory / "manifest.csv").write_text(MANIFEST + "d.png,one,1,L,3\n")
    metrics = run_evaluation(directory, directory / "out")["matchers"]["elastic"]
    assert (metrics["fnmr"], metrics["fmr"], list(metrics["unusable_images"])) == (2 / 3, 0, ["d.png"])
    rows = read_csv_rows(directory / "out/scores.csv")
    assert [(row["probe"], row["mated"], bool(row["score"]), row["match"]) for row in rows[:3]] == [
        ("b.png", "1", True, "1"),
        ("c.png", "0", True, "0"),
        ("d.png", "1", False, "0"),
    ]


def test_report_explains_the_worst_pairs(directory):
    run_evaluation(directory, directory / "out")
    assert (directory / "out/report.html").read_text().count("data:image/jpeg") == 3


def test_own_score_file_gives_the_same_metrics(simulated_directory, cache_directory, tmp_path):
    arguments = ["--protocol", "arican2024", "--cache", cache_directory]
    expected = run_evaluation(simulated_directory, tmp_path / "first", *arguments, "--matcher", MEAN_ROW)
    actual = run_evaluation(
        simulated_directory, tmp_path, *arguments, "--scores", tmp_path / "first/scores.csv"
    )
    assert 0 < expected["matchers"][MEAN_ROW]["eer"] < 0.5
    assert actual["matchers"]["scores"]["device_pairs"] == expected["matchers"][MEAN_ROW]["device_pairs"]


def test_open_set_identification(simulated_directory, cache_directory, tmp_path):
    summary = run_evaluation(
        simulated_directory, tmp_path, "--protocol", "identification", "--cache", cache_directory
    )
    expected = {"fpir": 0, "rank1": 1, "mated_searches": 72, "non_mated_searches": 96}
    assert {key: summary["matchers"]["elastic"][key] for key in expected} == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--protocol", "x"], "unknown protocol 'x'"), (["--pairs", "p.csv", "--tune"], "cannot be combined")],
)
def test_invalid_options_are_an_error(directory, arguments, message):
    with pytest.raises(InputError, match=message):
        run_evaluation(directory, directory / "out", *arguments)


def test_report_without_images(directory):
    run_evaluation(directory, directory / "out", "--no-images")
    page = (directory / "out/report.html").read_text()
    assert "data:image/jpeg" not in page
    assert "a.png and b.png" in page


def test_only_the_owner_can_read_images_and_templates(directory):
    (directory / "out").mkdir()
    (directory / "out/report.html").touch(0o644)
    run_evaluation(directory, directory / "out")
    paths = [directory / "out/report.html", *(directory / "out/cache").iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600] * 4


def test_own_two_matcher_score_file_gives_both_methods(directory):
    expected = run_evaluation(directory, directory / "first", "--matcher", "elastic", "--matcher", MEAN_ROW)
    actual = run_evaluation(directory, directory / "second", "--scores", directory / "first/scores.csv")
    assert (actual["pairs"], list(actual["matchers"])) == (3, list(expected["matchers"]))
    first, second = (read_csv_rows(directory / name / "scores.csv") for name in ("first", "second"))
    assert [row["score"] for row in first] == [row["score"] for row in second]


def test_colliding_method_names_stay_separate(directory):
    (path := directory / "elastic.csv").write_text(SCORES)
    summary = run_evaluation(directory, directory / "out", "--scores", path, "--matcher", "elastic")
    assert list(summary["matchers"]) == [f"elastic ({path})", "elastic"]


@pytest.mark.parametrize("option", ["--scores", "--pairs"])
@pytest.mark.parametrize("name", ["scores.csv", "tables/overview.csv"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_input_is_never_overwritten(directory, option, name, is_linked):
    (directory / "out/tables").mkdir(parents=True)
    (path := directory / "out" / name).write_text(SCORES)
    (link := directory / "link.csv").symlink_to(path)
    with pytest.raises(InputError, match="would be overwritten"):
        run_evaluation(directory, directory / "out", option, link if is_linked else path)
    assert path.read_text() == SCORES


@pytest.mark.parametrize(
    ("command", "name", "output_name"),
    [
        ("evaluate", "scores.csv", "."),
        ("swap", "swap.csv", "."),
        ("calibrate", "manifest.csv", "manifest.csv"),
    ],
)
def test_manifest_is_never_overwritten(directory, command, name, output_name):
    (directory / name).write_text(MANIFEST)
    with pytest.raises(InputError, match="would be overwritten"):
        invoke_harness(command, directory / name, "--out", directory / output_name)


@pytest.mark.parametrize("option", ["--scores", "--pairs"])
def test_self_pairs_are_excluded_and_counted(directory, option):
    shutil.copy(directory / "a.png", directory / "copy.png")
    (directory / "manifest.csv").write_text(MANIFEST + "copy.png,one,1,L,3\n")
    (directory / "listed.csv").write_text(SCORES + "a.png,./a.png,99\ncopy.png,a.png,99\n")
    summary = run_evaluation(directory, directory / "out", option, directory / "listed.csv")
    (metrics,) = summary["matchers"].values()
    assert (summary["pairs"], summary["excluded_self_pairs"], metrics["mated"]) == (2, 2, 1)


def test_mislabelled_image_is_reported(directory):
    (directory / "manifest.csv").write_text(
        MANIFEST.replace("b.png,one,1", "b.png,one,2") + "d.png,one,1,L,3"
    )
    Image.fromarray(render_sample(1, 2)).save(directory / "d.png")
    run_evaluation(directory, directory / "out")
    (row,) = read_csv_rows(directory / "out/tables/mislabelled-images.csv")
    assert (row["Image"], row["Labelled finger"], row["Matched finger"]) == (
        "b.png",
        "subject 2, finger L",
        "subject 1, finger L",
    )
    assert "<td>b.png</td>" in (directory / "out/report.html").read_text()
