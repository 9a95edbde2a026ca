"""Replicates one gallery between scanners through their broker. docs/site.md describes the protocol."""
