import numpy as np
import pytest

from crossvein import InputError
from crossvein.matchers.elastic import layout
from crossvein.matchers.elastic.comparison import Probe
from crossvein.matchers.elastic.prefilter import Prefilter
from tests.support.patterns import extract_sample


def move_cells(features, roll, shift, is_rotated):
    """Return `features` moved by an even `roll` and `shift`, and then optionally rotated by 180 degrees."""
    moved = features.copy()
    for start, end, cell_size in (
        (layout.SIGNS, layout.MASKS, 1),
        (layout.MASKS, layout.COARSE, 1),
        (layout.COARSE, layout.BLOCKS, 2),
    ):
        cells = np.pad(features[start:end], 30)
        cells = np.roll(cells, (roll // cell_size, shift), axis=(0, 1))[30:-30, 30:-30]
        cells = cells.reshape(end - start, -1, cell_size)
        moved[start:end] = (layout.ROTATED_BYTES[cells[::-1, ::-1]] if is_rotated else cells).reshape(
            end - start, -1
        )
    return moved


@pytest.mark.parametrize("seed", range(12))
def test_alignment_recovers_a_known_pose(seed):
    rng, reference = np.random.default_rng(seed), extract_sample(1 + seed % 3).features
    roll, shift, is_rotated = 2 * rng.integers(-12, 13), 2 * rng.integers(-15, 16), seed % 2 == 1
    alignment = Probe(move_cells(reference, roll, shift, is_rotated)).align_reference(reference)
    rows, columns = alignment.offsets[:, layout.BAND_COUNT // 2].T
    assert alignment.is_rotated == is_rotated
    assert np.median(rows) - layout.CELL_ROWS // 2 == roll
    assert np.median(columns - layout.STRIP_COLUMNS * np.arange(len(columns))) == shift


def test_similarity_is_independent_of_the_other_references():
    references = [extract_sample(1, 0, scanner).features for scanner in ("utfv", "zkteco", "plus-fr")]
    probe = Probe(extract_sample(1, 1).features)
    separate = [probe.compare_references([reference])[0][0] for reference in references]
    assert probe.compare_references(references)[0].tolist() == separate


def test_random_templates_of_any_length_get_finite_similarities():
    rng = np.random.default_rng(0)
    templates = [
        rng.integers(256, size=(layout.TEMPLATE_ROWS, 8 * count), dtype=np.uint8) for count in (2, 3, 9, 24)
    ]
    templates.append(np.zeros_like(templates[2]))
    for probe in templates:
        assert np.isfinite(Probe(probe).compare_references(templates)).all()
        assert np.isfinite(Prefilter(templates)(probe)).all()


@pytest.mark.parametrize(
    "corrupt",
    [lambda cells: cells[:-1], lambda cells: cells[:, :-1], lambda cells: cells[:, :8], np.float32, np.ravel],
)
def test_malformed_features_are_refused(corrupt):
    features = extract_sample(1).features
    with pytest.raises(InputError, match="not an elastic template"):
        Probe(features).compare_references([corrupt(features)])
    with pytest.raises(InputError, match="not an elastic template"):
        Probe(corrupt(features))
