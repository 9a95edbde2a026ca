import pytest

from crossvein import InputError
from sim.image_directory import list_images


@pytest.fixture
def root(tmp_path):
    for name in ("root/a/1.png", "root/a/.hidden.png", "root/notes.txt", "other/2.BMP", "other/deep/3.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path / "root"


def test_hidden_files_and_other_formats_are_skipped(root):
    assert list_images(root) == ["a/1.png"]


def test_linked_directories_and_files_are_listed(root):
    (root / "b").symlink_to("../other")
    (root / "c.png").symlink_to("../other/2.BMP")
    assert list_images(root) == ["a/1.png", "b/2.BMP", "b/deep/3.png", "c.png"]


@pytest.mark.parametrize("target", [".", "..", "../.."])
def test_link_to_an_enclosing_directory_is_skipped(root, target):
    (root / "a/cycle").symlink_to(target)
    assert list_images(root) == ["a/1.png"]


def test_cycle_through_another_tree_terminates(root):
    (root / "b").symlink_to("../other")
    (root / "../other/back").symlink_to("../root")
    assert list_images(root) == ["a/1.png", "b/2.BMP", "b/deep/3.png"]


@pytest.mark.parametrize("name", ["session2", "4.png"])
def test_broken_link_is_an_error(root, name):
    (root / name).symlink_to("unmounted")
    with pytest.raises(InputError, match="unmounted, is missing"):
        list_images(root)


def test_exponential_link_graph_is_rejected(root):
    for level in range(30):
        (root / str(level)).mkdir()
        for name in "xy" if level else "":
            (root / str(level) / name).symlink_to(f"../{level - 1}")
    with pytest.raises(InputError, match="more than 100 linked paths"):
        list_images(root)


def test_directory_without_images_is_an_error(tmp_path):
    with pytest.raises(InputError, match="contains no images"):
        list_images(tmp_path)
