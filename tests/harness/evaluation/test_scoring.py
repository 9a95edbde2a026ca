import numpy as np
import pytest
from PIL import Image

from crossvein.matchers.loader import load_matcher
from harness.datasets.dataset import Dataset, Sample
from harness.evaluation.protocols import Pairs, build_all_pairs
from harness.evaluation.scoring import Scorer, compare_pairs
from tests.support.samples import render_sample


def test_cache_is_keyed_by_image_content(tmp_path):
    Image.fromarray(render_sample(1)).save(tmp_path / "a.png")
    scorer, scores = Scorer(tmp_path / "cache", 1), []
    for image in (render_sample(1, 1), render_sample(2), render_sample(1, 1)):
        Image.fromarray(image).save(tmp_path / "b.png")
        dataset = Dataset(tmp_path, [Sample(f"{name}.png", "d", "1", "1", name) for name in "ab"])
        scores += [*scorer.score_pairs(dataset, build_all_pairs(dataset), load_matcher("elastic")).score]
    assert scores[0] == scores[2] > 4 > scores[1]
    assert len(list((tmp_path / "cache").iterdir())) == 3


@pytest.mark.parametrize(("sample_count", "pair_count"), [(1, 1), (5, 20), (1500, 20_000)])
def test_batches_cover_every_usable_pair(sample_count, pair_count):
    rng = np.random.default_rng(0)
    values = np.where(np.arange(sample_count) % 7 == 0, np.nan, rng.random(sample_count))
    features = {index: np.array([value]) for index, value in enumerate(values) if not np.isnan(value)}
    pairs = Pairs.from_blocks([rng.integers(0, sample_count, (2, pair_count))])
    similarities = compare_pairs(features, pairs, load_matcher("tests.harness.matchers:MeanRow"), 2)
    np.testing.assert_array_equal(similarities, -np.abs(values[pairs.reference] - values[pairs.probe]))
