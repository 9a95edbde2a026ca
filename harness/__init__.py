"""Data sets, evaluation, training and benchmarks: the `crossvein-harness` command."""
