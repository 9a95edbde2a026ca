from harness.datasets.dataset import normalize_label
from tests.harness.support import build_dataset


def test_labels_are_normalised():
    labels = ["010", "10", "10.0", "\uff11\uff10", "1.0", "1.10", "0", "Left", "left"]
    assert list(map(normalize_label, labels)) == ["10", "10", "10", "10", "1", "1.10", "0", "left", "left"]


def test_split_partitions_the_subjects_by_weight():
    subsets = build_dataset(2, 10, 2, 2).split_subjects(2, 1, 2)
    subjects = [{sample.subject for sample in subset.samples} for subset in subsets]
    assert list(map(len, subjects)) == [4, 2, 4]
    assert len(set.union(*subjects)) == 10


def test_sample_is_found_by_any_spelling_of_its_path():
    dataset = build_dataset(1, 1, 1, 2)
    assert [dataset.find_sample_index(name) for name in (".\\0-0-0-1.png", "other.png")] == [1, None]


def test_word_separators_and_invisible_characters_are_ignored():
    labels = ["right-index", "Right  Index.", "right_index\0", "right\u00a0in\u200bdex"]
    assert set(map(normalize_label, labels)) == {"right-index"}
