"""Features of two stored simulated samples, which tie each template version to its output.

After incrementing a version, or replacing a model or a bundled matcher file, run
`python -m tests.support.stored_features`. It rewrites only the entries whose version has changed.
"""

from functools import cache

import numpy as np

from crossvein import Finger, read_image
from crossvein.matchers.base import get_preprocessing_version
from crossvein.matchers.loader import load_matcher
from crossvein.matchers.spec import BUILT_IN_MATCHERS
from crossvein.preprocessing import PREPROCESSING_VERSION
from crossvein.preprocessing.finger import find_finger
from crossvein.preprocessing.outline import Outline
from crossvein.preprocessing.unwrap import unwrap_surface
from tests.support.environment import ROOT

DIRECTORY = ROOT / "tests/stored/features"
ENTRY_NAMES = ("preprocessing", *BUILT_IN_MATCHERS, "miura@arican2024", "miura-gabor@prommegger2022")


@cache
def load_finger(index):
    """Return a sample with its stored outline, so that a matcher's entry survives a new outline model."""
    image = read_image(DIRECTORY / f"sample-{index}.png") / np.float32(255)
    with np.load(DIRECTORY / f"sample-{index}.npz") as arrays:
        outline = Outline(arrays["centre"], arrays["radius"], arrays["mask"])
    return Finger(image, outline, unwrap_surface(image, outline))


def get_version(name):
    if name == "preprocessing":
        return get_preprocessing_version()
    return f"{load_matcher(name).config_digest}-{PREPROCESSING_VERSION}"


def compute_arrays(name):
    if name == "preprocessing":
        finger = find_finger(read_image(DIRECTORY / "sample-0.png"))
        return {"edges": np.stack(finger.outline.edges), "brightness": finger.surface.brightness[::2, ::2]}
    matcher = load_matcher(name)
    reference, probe = (matcher.describe(load_finger(index)) for index in (0, 1))
    fields = {field: reference[field] for field in reference.dtype.names or ()} or {"features": reference}
    return fields | {"similarity": np.array(matcher.similarity(reference, probe))}


def read_entry(name):
    """Return the stored version and arrays."""
    with np.load(DIRECTORY / f"{name}.npz") as file:
        arrays = dict(file)
    return str(arrays.pop("version")), arrays


if __name__ == "__main__":
    for name in ENTRY_NAMES:
        if not (DIRECTORY / f"{name}.npz").exists() or read_entry(name)[0] != get_version(name):
            np.savez_compressed(DIRECTORY / f"{name}.npz", version=get_version(name), **compute_arrays(name))
            print(f"updated {name}")
