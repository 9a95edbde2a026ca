import numpy as np

from crossvein.matchers.curvature import extract_vein_map


def test_maximum_curvature_marks_the_centre_line_of_a_vein():
    rows, columns = np.indices((60, 120))
    distance = np.abs(rows - 30 - 8 * np.sin(columns / 20))
    noise = np.random.default_rng(0).normal(0, 0.01, rows.shape)
    image = 0.8 - 0.3 * np.exp(-0.5 * (distance / 2) ** 2) + noise
    veins = extract_vein_map(image.astype(np.float32), np.ones(rows.shape, bool), 2)
    assert (veins * (distance <= 1)).any(axis=0).mean() > 0.9
    assert veins[(distance > 2) & (distance < 4)].mean() < 0.1
