"""The default matcher: dense ternary features of the unwrapped finger, aligned strip by strip."""
