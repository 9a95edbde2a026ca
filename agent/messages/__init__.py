"""Payload models and topic names, without I/O."""
