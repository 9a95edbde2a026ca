"""The content of a matcher file, and the resolution of matcher names. See docs/matchers.md."""

from pathlib import Path

from pydantic import Field

from crossvein.calibration import Calibration
from crossvein.errors import InputError
from crossvein.onnx_model import BUNDLED_MODEL_DIRECTORY
from crossvein.preprocessing.settings import PUBLISHED_PREPROCESSING, Preprocessing
from crossvein.settings import Settings, read_settings

DEFAULT_MATCHER = "elastic"
BUILT_IN_MATCHERS = ("elastic", "miura", "miura-gabor", "dfvr", "pcae", "cnn", "triplet")
# Import paths, so that a process loads only the algorithms that it uses.
METHOD_CLASSES = {
    "elastic": "crossvein.matchers.elastic.matcher:Elastic",
    "miura": "crossvein.matchers.miura:MiuraMatcher",
    "dfvr": "crossvein.matchers.dfvr:DfvrMatcher",
    "pcae": "crossvein.matchers.pcae:PcaeMatcher",
    "embedding": "crossvein.matchers.embedding:EmbeddingMatcher",
}
# The parameters of `NAME@PAPER`: none of the searches and corrections that the bundled files add.
_PUBLISHED_PARAMETERS: dict[str, dict[str, bool | int | float | str]] = {
    "miura": {},
    "miura-gabor": {"rotation_deg": 4, "gabor_sigma": 2.5},
    "pcae": {},
    "cnn": {"crop_height": 56},
    "triplet": {"levels": "standard", "raw_score": "inverse-distance", "crop_height": 56},
}


class MatcherSpec(Settings):
    """Field names, order and defaults are fixed: `Matcher.config_digest` hashes their JSON."""

    method: str
    model: str | None = None
    preprocessing: Preprocessing = Preprocessing()
    parameters: dict[str, bool | int | float | str] = Field(default_factory=dict)
    calibration: Calibration | None = None

    @property
    def model_path(self) -> Path:
        """The path of the ONNX model. Raises `InputError` if `model` is not set."""
        if self.model is None:
            raise InputError(f"the method {self.method} needs a model")
        return BUNDLED_MODEL_DIRECTORY / self.model


def resolve_spec(name: str) -> MatcherSpec:
    """Return the spec of a built-in name, a matcher file or `module:Class`, each with an optional `@PAPER`.

    Raises `InputError` if the name is unknown, or the file is invalid or its model missing.
    """
    base_name, _, paper = name.rpartition("@")
    if base_name and paper in PUBLISHED_PREPROCESSING:
        spec = resolve_spec(base_name)
        if spec.method == "elastic":
            raise InputError(f"{base_name} has its own geometry, so it takes no paper's preprocessing")
        return spec.model_copy(
            update={
                "preprocessing": PUBLISHED_PREPROCESSING[paper],
                "parameters": _PUBLISHED_PARAMETERS.get(base_name, spec.parameters),
                "calibration": None,
            }
        )
    if name in BUILT_IN_MATCHERS:
        return read_settings(MatcherSpec, BUNDLED_MODEL_DIRECTORY / "matchers" / f"{name}.toml")
    if name.endswith(".toml"):
        spec = read_settings(MatcherSpec, Path(name))
        if spec.model and (local_model_path := Path(name).parent / spec.model).is_file():
            return spec.model_copy(update={"model": str(local_model_path.resolve())})
        if spec.model and not spec.model_path.is_file():
            raise InputError(f"{name}: its model {spec.model} is missing")
        return spec
    if ":" in name:
        return MatcherSpec(method=name)
    raise InputError(
        f"unknown matcher {name!r}: choose from {', '.join(BUILT_IN_MATCHERS)}, FILE.toml or module:Class"
    )
