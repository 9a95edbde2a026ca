"""Finger-vein recognition: feature extraction, comparison and search.

Names are imported on first use, so that importing the package loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossvein.calibration import threshold_for as threshold_for
    from crossvein.errors import InputError as InputError
    from crossvein.errors import Reason as Reason
    from crossvein.errors import UnusableImage as UnusableImage
    from crossvein.image import read_image as read_image
    from crossvein.index import Candidate as Candidate
    from crossvein.index import Index as Index
    from crossvein.matchers.base import Matcher as Matcher
    from crossvein.preprocessing.finger import Finger as Finger
    from crossvein.profile import Profile as Profile
    from crossvein.profile import read_profile as read_profile
    from crossvein.recognition import Comparison as Comparison
    from crossvein.recognition import Template as Template
    from crossvein.recognition import compare as compare
    from crossvein.recognition import extract as extract
else:
    _MODULE_BY_NAME = {
        "Candidate": "index",
        "Comparison": "recognition",
        "Finger": "preprocessing.finger",
        "Index": "index",
        "InputError": "errors",
        "Matcher": "matchers.base",
        "Profile": "profile",
        "Reason": "errors",
        "Template": "recognition",
        "UnusableImage": "errors",
        "compare": "recognition",
        "extract": "recognition",
        "read_image": "image",
        "read_profile": "profile",
        "threshold_for": "calibration",
    }
    __all__ = list(_MODULE_BY_NAME)

    def __getattr__(name):
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
