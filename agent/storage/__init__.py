"""Atomic files, SQLite connections, encryption and CSV helpers."""
