"""File names and columns of a data set, shared by `crossvein capture`, the simulator and the harness."""

MANIFEST_NAME = "manifest.csv"
SIMULATED_MARKER_NAME = "simulated.json"
"""A data set that contains this file is reported as simulated."""

REQUIRED_COLUMNS = ("path", "device", "subject", "finger", "sample")
OPTIONAL_COLUMNS = ("session", "position")
LABEL_COLUMNS = (*REQUIRED_COLUMNS, "session")
"""The columns that every writer fills."""
RECORDED_COLUMNS = (*LABEL_COLUMNS, "time", "exposure_ms", "levels", "origin")
"""The columns that `crossvein capture` writes."""
