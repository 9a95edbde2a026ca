"""Maps similarities to scores. A score is -log10 of the false match rate (FMR) at that similarity."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from crossvein.settings import Settings

if TYPE_CHECKING:
    from crossvein.arrays import Array

DEFAULT_FALSE_ACCEPT_RATE = 1e-4
_EXTRAPOLATED_SEGMENTS = 1e9


class Calibration(Settings):
    """A piecewise linear map from `similarity` to `score`, extrapolated along its last segment."""

    fitted_on: str = ""
    fitted_for: str = ""
    """The `Matcher.config_digest` for which this calibration is valid."""
    similarity: tuple[float, ...]
    score: tuple[float, ...]
    overlap: tuple[float, ...] = ()
    overlap_offset: tuple[float, ...] = ()
    """What `elastic` subtracts from a similarity at each `overlap`, so that all overlaps have one FMR."""

    @model_validator(mode="after")
    def _check_increasing(self) -> Self:
        if not 1 < len(self.score) == len(self.similarity) or any(
            low >= high for knots in (self.similarity, self.score) for low, high in pairwise(knots)
        ):
            raise ValueError("similarity and score must be strictly increasing lists of equal length")
        if len(self.overlap) != len(self.overlap_offset) or sorted(self.overlap) != list(self.overlap):
            raise ValueError("overlap must be an increasing list as long as overlap_offset")
        return self

    def __call__(self, similarity: Array) -> Array:
        return _create_interpolator(self.similarity, self.score, extrapolates=True)(similarity)

    def compute_overlap_offset(self, overlap: Array) -> Array:
        """Return `overlap_offset` at each `overlap`, or zeros if there is no such table."""
        return _create_interpolator(self.overlap or (0,), self.overlap_offset or (0,))(overlap)


@lru_cache(maxsize=32)
def _create_interpolator(
    x: tuple[float, ...], y: tuple[float, ...], extrapolates: bool = False
) -> Callable[[Array], Array]:
    # Commands that compare nothing load this module, and should not wait for NumPy.
    import numpy as np

    if extrapolates:
        x, y = ((*knots, knots[-1] + _EXTRAPOLATED_SEGMENTS * (knots[-1] - knots[-2])) for knots in (x, y))
    x_knots, y_knots = np.array(x, float), np.array(y, float)
    return lambda values: np.asarray(np.interp(values, x_knots, y_knots))


def threshold_for(comparisons: int = 1, false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE) -> float:
    """Return the score threshold at which an attempt of `comparisons` comparisons has `false_accept_rate`."""
    return math.log10(max(comparisons, 1) / false_accept_rate)
