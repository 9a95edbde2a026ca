import numpy as np
import pytest

from harness.training.anatomy_augmentation import randomize_anatomy, vary_vasodilation
from sim.anatomy import create_finger


def sum_veins(finger):
    return (finger.shallow_layers[..., :2].sum(axis=2) + finger.deep_layers[..., :2].sum(axis=2)).ravel()


@pytest.mark.parametrize("seed", range(8))
def test_vasodilation_changes_a_finger_but_keeps_its_identity(seed):
    rng, original = np.random.default_rng(seed), create_finger(1, 0, "left-index")
    original_veins = sum_veins(original)
    finger, other = (randomize_anatomy(rng, create_finger(1, person, "left-index")) for person in (0, 1))
    varied = vary_vasodilation(rng, finger)
    assert (varied.shallow_layers.dtype, varied.deep_layers.shape) == (np.float32, original.deep_layers.shape)
    mated, non_mated = np.corrcoef([sum_veins(model) for model in (varied, finger, other)])[0, 1:]
    assert non_mated + 0.2 < mated < 1
    assert (sum_veins(original) == original_veins).all()
