"""Instantiation of matchers."""

import inspect
import sys
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from crossvein.errors import InputError
from crossvein.matchers.base import Matcher
from crossvein.matchers.spec import METHOD_CLASSES, MatcherSpec, resolve_spec
from crossvein.preprocessing.finger import create_warmup_finger


@cache
def load_matcher(name: str) -> Matcher:
    """Return the matcher for a name that `resolve_spec` accepts, built once per process."""
    return build_matcher(name, resolve_spec(name))


def build_matcher(name: str, spec: MatcherSpec) -> Matcher:
    """Instantiate the class that `spec.method` names. Raises `InputError` if it is not a `Matcher`."""
    if spec.method not in METHOD_CLASSES:
        if ":" not in spec.method:
            raise InputError(f"{name}: the method must be one of {', '.join(METHOD_CLASSES)} or module:Class")
        # A console script, unlike `python`, does not have the working directory on its import path.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
    try:
        matcher_class = resolve_name(METHOD_CLASSES.get(spec.method, spec.method))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the matcher {name}: {error}") from None
    if not (isinstance(matcher_class, type) and issubclass(matcher_class, Matcher)) or inspect.isabstract(
        matcher_class
    ):
        raise InputError(f"{name} must subclass crossvein.Matcher, with describe() and similarity()")
    return matcher_class(name, spec)


def warm_up_matcher(name: str) -> None:
    """Load the models and compile every kernel, so that the first attempt has the normal latency."""
    matcher = load_matcher(name)
    probe = matcher.describe(create_warmup_finger())
    references = [matcher.reduce_to_reference(probe)]
    matcher.compute_similarities(references, probe)
    if prefilter := matcher.build_prefilter(references):
        prefilter(probe)
