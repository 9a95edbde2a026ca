"""Scanner commissioning: the `init`, `doctor` and `capture` commands."""
