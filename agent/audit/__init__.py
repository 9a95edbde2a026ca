"""The encrypted log of decisions and changes. docs/audit.md describes it."""
