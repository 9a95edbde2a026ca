"""Fills numba's cache for the configured matcher. The installer runs it as the service account."""

import sys

from agent.config import load_config
from crossvein import InputError
from crossvein.matchers.loader import warm_up_matcher

if __name__ == "__main__":
    try:
        warm_up_matcher(load_config(None, None).recognition.matcher)
    except InputError as error:
        sys.exit(f"error: {error}")
