"""The encrypted database of people and their captures. docs/gallery.md describes it."""
