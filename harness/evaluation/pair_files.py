"""Reads pair lists, and score files from the harness or from other programs."""

import logging
import math
from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agent.storage.csv_reader import read_table
from crossvein import InputError
from crossvein.arrays import Array
from harness.datasets.dataset import Dataset, normalize_label
from harness.evaluation.protocols import Pairs, check_pair_count

log = logging.getLogger(__name__)

_PAIR_COLUMNS = ("reference", "probe")
# The spellings of a missing value in R, pandas and spreadsheets.
_MISSING_SCORES = frozenset({"", "na", "n/a", "#n/a", "<na>"})


@dataclass(frozen=True)
class ListedScores:
    """One method's rows of the score file at `path`. Each ordered pair occurs once."""

    path: Path
    method: str
    """The `matcher` cell, or "" if the file has only one method."""
    pairs: Pairs
    score: Array

    def select_scores(self, dataset: Dataset, pairs: Pairs) -> Array:
        """Return the scores of `pairs`, listed in either order. Raises `InputError` if one is missing."""
        keys = _encode_pairs(self.pairs.reference, self.pairs.probe)
        order, rows = np.argsort(keys), np.full(len(pairs), -1)
        # The listed order comes last, so that it takes precedence over the reverse.
        for sides in ((pairs.probe, pairs.reference), (pairs.reference, pairs.probe)):
            requested_keys = _encode_pairs(*sides)
            candidates = order[np.searchsorted(keys[order], requested_keys).clip(max=len(keys) - 1)]
            rows = np.where(keys[candidates] == requested_keys, candidates, rows)
        if len(missing := np.flatnonzero(rows < 0)):
            source = f"{self.path}: {self.method}" if self.method else f"{self.path}:"
            example = _format_pair(dataset, pairs, missing[0])
            raise InputError(f"{source} lacks {len(missing):,} of the pairs, such as {example}")
        return np.asarray(self.score[rows])


def read_pairs(dataset: Dataset, path: Path) -> Pairs:
    """Read the distinct pairs of a `reference,probe` file. Raises `InputError` for an unknown image."""
    indices = array("i")
    for line, (reference, probe) in read_table(path, _PAIR_COLUMNS):
        indices.extend(_resolve_pair(dataset, path, line, reference, probe))
    pairs = _build_pairs(path, indices)
    return _drop_repeats(path, pairs, _find_first_rows(pairs))


def read_scores(dataset: Dataset, path: Path) -> list[ListedScores]:
    """Read a `reference,probe,score` file, with one result per value of its optional `matcher` column.

    Raises `InputError` if a method gives one pair two different scores.
    """
    columns_by_method: dict[str, tuple[array[int], array[float], array[int]]] = {}
    names_by_spelling, names_by_label = dict[str, str](), dict[str, str]()
    comma_line = point_line = 0
    for line, cells in read_table(path, _PAIR_COLUMNS, ["score", "matcher", "method"]):
        reference, probe, score, matcher, method = cells
        if (spelling := matcher or method) not in names_by_spelling:
            names_by_spelling[spelling] = names_by_label.setdefault(normalize_label(spelling), spelling)
        if (method := names_by_spelling[spelling]) not in columns_by_method:
            columns_by_method[method] = array("i"), array("d"), array("i")
        indices, scores, lines = columns_by_method[method]
        indices.extend(_resolve_pair(dataset, path, line, reference, probe))
        scores.append(_parse_score(path, line, score))
        lines.append(line)
        comma_line, point_line = line if "," in score else comma_line, line if "." in score else point_line
    if not columns_by_method:
        raise InputError(f"{path}: lists no pairs")
    if comma_line and point_line:
        raise InputError(
            f"{path}: the score in line {comma_line} has a comma, and that in line {point_line} a point; "
            "use one decimal separator and no digit grouping"
        )
    has_several_methods = len(columns_by_method) > 1
    if has_several_methods and "" in columns_by_method:
        raise InputError(f"{path}, line {columns_by_method[''][2][0]}: no matcher, unlike other rows")
    if all(np.isnan(scores).all() for _, scores, _ in columns_by_method.values()):
        raise InputError(f"{path}: has no scores; the header needs reference,probe,score")
    return [
        _merge_repeats(
            dataset,
            ListedScores(path, name * has_several_methods, _build_pairs(path, indices), np.array(scores)),
            lines,
        )
        for name, (indices, scores, lines) in columns_by_method.items()
    ]


def _merge_repeats(dataset: Dataset, listed: ListedScores, lines: array[int]) -> ListedScores:
    first_rows, score = _find_first_rows(listed.pairs), listed.score
    is_equal = (score == score[first_rows]) | (np.isnan(score) & np.isnan(score[first_rows]))
    if not is_equal.all():
        row = int(is_equal.argmin())
        raise InputError(
            f"{listed.path}, lines {lines[first_rows[row]]} and {lines[row]}: two different scores for "
            f"{_format_pair(dataset, listed.pairs, row)}; name each row's method in a `matcher` column"
        )
    pairs = _drop_repeats(listed.path, listed.pairs, first_rows)
    return ListedScores(listed.path, listed.method, pairs, score[first_rows == np.arange(len(score))])


def _drop_repeats(path: Path, pairs: Pairs, first_rows: Array) -> Pairs:
    distinct = pairs.select_rows(first_rows == np.arange(len(pairs)))
    if len(distinct) < len(pairs):
        log.info(
            "%s: %d rows repeat an earlier pair; each pair counts once", path, len(pairs) - len(distinct)
        )
    return distinct


def _find_first_rows(pairs: Pairs) -> Array:
    """Return for each row the first row with the same ordered pair."""
    keys = _encode_pairs(pairs.reference, pairs.probe)
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows[inverse]


def _encode_pairs(reference: Array, probe: Array) -> Array:
    return np.asarray(reference.astype(np.int64) << 32 | probe)


def _build_pairs(path: Path, interleaved_indices: array[int]) -> Pairs:
    if not interleaved_indices:
        raise InputError(f"{path}: lists no pairs")
    check_pair_count(len(interleaved_indices) // 2)
    indices = np.asarray(interleaved_indices)
    return Pairs.from_blocks([(indices[::2], indices[1::2])])


def _resolve_pair(dataset: Dataset, path: Path, line: int, reference: str, probe: str) -> tuple[int, int]:
    reference_index, probe_index = dataset.find_sample_index(reference), dataset.find_sample_index(probe)
    if reference_index is None or probe_index is None:
        name = reference if reference_index is None else probe
        raise InputError(f"{path}, line {line}: {name} is not in the data set")
    return reference_index, probe_index


def _parse_score(path: Path, line: int, cell: str) -> float:
    """Return NaN for a missing value. A comma is a decimal separator."""
    try:
        score = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if cell.casefold() in _MISSING_SCORES:
            return math.nan
        raise InputError(f"{path}, line {line}: the score {cell!r} is not a number") from None
    if math.isinf(score):
        raise InputError(f"{path}, line {line}: the score is infinite; leave a failed comparison empty")
    return score


def _format_pair(dataset: Dataset, pairs: Pairs, row: int) -> str:
    return f"{dataset.samples[pairs.reference[row]].name} with {dataset.samples[pairs.probe[row]].name}"
