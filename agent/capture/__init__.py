"""Converts a frame stream into one correctly exposed sample per finger presentation."""
