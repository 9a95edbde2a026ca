"""Dimmable light drivers. Only `arduino` may drive a laser."""
