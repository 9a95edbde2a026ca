"""Camera drivers, all with manual exposure."""
