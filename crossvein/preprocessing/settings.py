"""The `[preprocessing]` table of a matcher file, and the presets of the two papers."""

from typing import Literal

from crossvein.settings import Settings


class Preprocessing(Settings):
    """Field names, order and defaults are fixed: `Matcher.config_digest` hashes their JSON."""

    edges: Literal["network", "lee", "sobel"] = "network"
    remove_border: bool = False
    geometry: Literal["unwrap", "centre-line", "roi"] = "unwrap"
    crop_fingertip: bool = False
    contrast: Literal["none", "clahe", "local"] = "none"
    icp: bool = False
    joints: bool = False


PUBLISHED_PREPROCESSING = {
    "arican2024": Preprocessing(
        edges="lee",
        remove_border=True,
        geometry="centre-line",
        crop_fingertip=True,
        contrast="clahe",
        icp=True,
        joints=True,
    ),
    "prommegger2022": Preprocessing(geometry="roi", contrast="clahe"),
}
