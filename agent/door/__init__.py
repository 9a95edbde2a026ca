"""Operates a door: from the scanner itself, or on the secure side from signed decisions."""
