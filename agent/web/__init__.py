"""The scanner's web console."""
