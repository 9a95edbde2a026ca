"""Escapes CSV cells that a spreadsheet would evaluate as formulas."""


def escape_formula(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def escape_path(path: str) -> str:
    """Return an equivalent of the relative `path` that is not a formula."""
    return path if escape_formula(path) == path else f"./{path}"
