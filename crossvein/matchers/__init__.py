"""The matcher interface, matcher files, and one module or package per algorithm."""
