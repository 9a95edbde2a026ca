import pytest

from crossvein import InputError
from harness.datasets.loader import load_dataset
from tests.harness.support import create_empty_files

PATHS = ["d/a.png", "d/b.png", "d/c.png"]
MANIFEST = "path,device,subject,finger,sample\nd/a.png,one,001,L,1\nd/b.png,one,001,L,2\nd/c.png,one,2,L,1\n"


def load_manifest(directory, text):
    create_empty_files(directory, PATHS)
    (directory / "manifest.csv").write_bytes(text.encode())
    return load_dataset(directory)


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeffOur data, 2026\n\n" + MANIFEST.replace("path,device", " Path , DEVICE").replace(",", ";"),
        MANIFEST.replace("d/", ".\\d\\"),
        MANIFEST.replace("001,L,2", "1,l,2"),
        MANIFEST + "d/c.png,one,2,L,1\n",
    ],
)
def test_saved_variants_of_a_manifest_give_the_same_labels(tmp_path, text):
    dataset = load_manifest(tmp_path, text)
    assert [sample.path for sample in dataset.samples] == PATHS
    assert dataset.finger_ids.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MANIFEST.replace("subject", "who"), "no column named subject"),
        (MANIFEST.replace("2,L", ",L"), "line 4: no subject"),
        (MANIFEST.replace("b.png", "a.png"), "listed twice"),
        (MANIFEST.replace("b.png", "x.png").replace("c.png", "y.png"), "missing: d/x.png, d/y.png"),
        (MANIFEST.replace("sample", "sample,position").replace("L,2", "L,2,4"), "line 3: position must be"),
        (MANIFEST.splitlines()[0], "lists no images"),
    ],
)
def test_invalid_manifest_is_an_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_manifest(tmp_path, text)


def test_linked_subdirectory_is_loaded(tmp_path):
    create_empty_files(tmp_path, ["set/001/L_Fore/01.bmp", "elsewhere/L_Fore/01.bmp"])
    (tmp_path / "set/002").symlink_to("../elsewhere")
    assert [sample.subject for sample in load_dataset(tmp_path / "set").samples] == ["001", "002"]


@pytest.mark.parametrize(("stored", "listed"), [("\u00e9.png", "e\u0301.png"), ("e\u0301.png", "\u00e9.png")])
def test_accented_path_is_found_in_either_unicode_form(tmp_path, stored, listed):
    (tmp_path / stored).touch()
    dataset = load_manifest(tmp_path, MANIFEST.replace("d/c.png", listed))
    assert dataset.find_sample_index(listed) == dataset.find_sample_index(stored) == 2
