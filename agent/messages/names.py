"""Validation and comparison of the names of people, fingers and groups."""

import unicodedata
from collections.abc import Iterable

from agent.messages.limits import MAX_GROUPS, MAX_NAME_LENGTH
from crossvein.errors import InputError

_APOSTROPHES = "`\u00b4\u02b9\u02bb\u02bc\u02bd\u2018\u2019\u201b\u2032\uff07"
_HYPHENS = "\u2010\u2011\u2012\u2013\u2014\u2212"
_PUNCTUATION = str.maketrans(dict.fromkeys(_APOSTROPHES, "'") | dict.fromkeys(_HYPHENS, "-"))
# These letters have no canonical decomposition.
_SEARCH_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "'": "", "-": " ", ",": " "}
)


class InvalidNameError(InputError):
    pass


def normalize_name(name: str) -> str:
    """Return `name` stripped and in NFC, as it is stored. Raises `InvalidNameError`."""
    name = unicodedata.normalize("NFC", name).strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InvalidNameError(f"a name needs 1 to {MAX_NAME_LENGTH} characters, not {len(name)}")
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name):
        raise InvalidNameError(f"the name {name!r} contains a control character")
    return name


def normalize_groups(groups: Iterable[str]) -> tuple[str, ...]:
    """Return `groups` case-folded, sorted and unique. Raises `InvalidNameError`."""
    normalized = tuple(sorted({normalize_name(group).casefold() for group in groups}))
    if len(normalized) > MAX_GROUPS:
        raise InvalidNameError(f"a person can be in at most {MAX_GROUPS} groups, not {len(normalized)}")
    return normalized


def fold_name(name: str) -> str:
    """Return the form in which names are compared.

    It ignores compatibility variants, case, invisible characters, spacing, and the style of apostrophes
    and hyphens.
    """
    if not name.isascii():
        visible = "".join(character for character in name if unicodedata.category(character) != "Cf")
        name = unicodedata.normalize("NFKC", visible.translate(_PUNCTUATION))
        name = unicodedata.normalize("NFKC", name.casefold())
    return " ".join(name.casefold().translate(_PUNCTUATION).split())


def fold_for_search(text: str) -> str:
    """Return `fold_name(text)` without accents and punctuation."""
    decomposed = unicodedata.normalize("NFD", fold_name(text)).translate(_SEARCH_LETTERS)
    if decomposed.isascii():
        return decomposed
    return "".join(character for character in decomposed if not unicodedata.combining(character))
