from pathlib import Path

import numpy as np
import pytest

from crossvein import InputError
from harness.datasets.dataset import Dataset, Sample
from harness.evaluation.pair_files import read_pairs, read_scores
from harness.evaluation.protocols import Pairs

DATASET = Dataset(Path("missing"), [Sample(name, "device", name, "1", "1") for name in "abc"])
HEADER = "reference,probe,score,matcher\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(text):
        (tmp_path / "listed.csv").write_text(text)
        return tmp_path / "listed.csv"

    return write_text


def test_repeated_pair_counts_once(write_file):
    pairs = read_pairs(DATASET, write_file("reference,probe\nb,c\na,b\n./b,c\nc,b"))
    assert (pairs.reference.tolist(), pairs.probe.tolist()) == ([1, 0, 2], [2, 1, 1])


@pytest.mark.parametrize("column", ["matcher", "Method"])
def test_interleaved_methods_are_separated(write_file, column):
    path = write_file(f"reference,probe,score,{column}\na,b,1,x\na,b,2,y\na,c,4,Y\na,c,3,x\na,c,3,x")
    assert {listed.method: listed.score.tolist() for listed in read_scores(DATASET, path)} == {
        "x": [1, 3],
        "y": [2, 4],
    }


def test_decimal_commas_and_missing_values(write_file):
    (listed,) = read_scores(DATASET, write_file("reference;probe;score\na;b;\N{MINUS SIGN}1,5\na;c;NA\nb;c;"))
    np.testing.assert_array_equal(listed.score, [-1.5, np.nan, np.nan])


def test_reverse_order_is_used_only_if_the_pair_is_not_listed(write_file):
    (listed,) = read_scores(DATASET, write_file(HEADER + "a,b,1\nb,a,2\nc,a,3"))
    assert listed.select_scores(DATASET, Pairs.from_blocks([([0, 1, 0], [1, 0, 2])])).tolist() == [1, 2, 3]


def test_missing_pair_is_an_error(write_file):
    (listed,) = read_scores(DATASET, write_file(HEADER + "a,b,1"))
    with pytest.raises(InputError, match="lacks 1 of the pairs, such as c with b"):
        listed.select_scores(DATASET, Pairs.from_blocks([([0, 2], [1, 1])]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "lists no pairs"),
        ("a,b", "has no scores"),
        ("a,x,1", "line 2: x is not in the data set"),
        ("a,b,high", "line 2: the score 'high' is not a number"),
        ("a,b,inf", "line 2: the score is infinite"),
        ('a,b,"1,234"\na,c,12.5', "line 2 has a comma, and that in line 3 a point"),
        ("a,b,1\na,c,1\na,b,2", "lines 2 and 4: two different scores for a with b"),
        ("a,b,1,x\na,c,1", "line 3: no matcher"),
    ],
)
def test_invalid_score_file_is_an_error(write_file, rows, message):
    with pytest.raises(InputError, match=message):
        read_scores(DATASET, write_file(HEADER + rows))
