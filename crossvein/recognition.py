"""Feature extraction and comparison."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from crossvein.arrays import Array
from crossvein.calibration import threshold_for
from crossvein.errors import InputError
from crossvein.matchers.loader import load_matcher
from crossvein.matchers.spec import DEFAULT_MATCHER
from crossvein.preprocessing.finger import Finger, find_finger
from crossvein.profile import DEFAULT_PROFILE, Profile


@dataclass(frozen=True, eq=False)
class Template:
    """The features of one sample. Only templates of equal `matcher` and `version` are comparable."""

    matcher: str
    version: str
    features: Array = field(repr=False)

    def to_bytes(self) -> bytes:
        """Serialize the template. The result is not encrypted, and is valid only for `version`."""
        buffer = io.BytesIO()
        np.save(buffer, self.features, allow_pickle=False)
        return f"{self.matcher}\n{self.version}\n".encode() + buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Template:
        """Deserialize the result of `to_bytes`. Raises `InputError` if `data` is malformed."""
        try:
            matcher, version, features = data.split(b"\n", 2)
            return cls(matcher.decode(), version.decode(), np.lib.format.read_array(io.BytesIO(features)))
        except ValueError as error:
            raise InputError(f"not a template ({error})") from None


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Its truth value is `match`."""

    score: float
    """-log10 of the false match rate: 1 in 10,000 non-mated comparisons reaches 4."""
    raw_score: float
    threshold: float
    matcher: str

    @property
    def match(self) -> bool:
        return self.score >= self.threshold

    def __bool__(self) -> bool:
        # Otherwise `if compare(a, b):` would accept every pair.
        return self.match


def extract(image: Array, matcher: str = DEFAULT_MATCHER, profile: Profile = DEFAULT_PROFILE) -> Template:
    """Return the template of `image`. Raises `UnusableImage` if it contains no usable finger."""
    load_matcher(matcher)
    return create_template(find_finger(image, profile), matcher)


def create_template(finger: Finger, matcher: str) -> Template:
    """Extract the features of a preprocessed `finger` with the matcher named `matcher`."""
    extractor = load_matcher(matcher)
    return Template(matcher, extractor.version, np.asarray(extractor.describe(finger)))


def compare(reference: Template, probe: Template) -> Comparison:
    """Compare two templates at the default threshold. Raises `InputError` if they are not comparable."""
    matcher, similarity = load_matcher(probe.matcher), compute_similarities([reference], probe)
    score, raw_score = matcher.get_calibration()(similarity), matcher.compute_raw_score(similarity)
    return Comparison(float(score[0]), float(raw_score[0]), threshold_for(1), probe.matcher)


def compute_scores(references: Sequence[Template], probe: Template) -> Array:
    """Return the calibrated score of `probe` against each of `references`."""
    return load_matcher(probe.matcher).get_calibration()(compute_similarities(references, probe))


def compute_similarities(references: Sequence[Template], probe: Template) -> Array:
    """Return the uncalibrated similarity of `probe` to each of `references`."""
    check_comparable([*references, probe])
    return load_matcher(probe.matcher).compute_similarities(
        [reference.features for reference in references], probe.features
    )


def check_comparable(templates: Sequence[Template]) -> None:
    """Raise `InputError` unless all `templates` come from the installed version of one matcher."""
    versions = {(template.matcher, template.version) for template in templates}
    if len(names := {name for name, _ in versions}) > 1:
        raise InputError(f"templates of different matchers cannot be compared: {', '.join(sorted(names))}")
    for name, version in versions:
        if version != load_matcher(name).version:
            raise InputError(f"a template comes from another version of {name}: extract it again")
