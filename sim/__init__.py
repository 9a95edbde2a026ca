"""Synthetic fingers, simulated scanners and image replay."""
