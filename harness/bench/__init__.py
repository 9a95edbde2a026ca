"""Benchmarks: time and memory of each feature through each interface, at default and tenfold size."""
