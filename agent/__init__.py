"""The service on a scanner, and the `crossvein` command."""
