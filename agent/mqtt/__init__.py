"""Connections to a broker, and what a scanner publishes there."""
