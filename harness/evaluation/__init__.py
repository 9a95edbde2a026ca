"""Protocols, scoring, error rates and experiments."""
