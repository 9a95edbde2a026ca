import pytest

from agent.messages.names import InvalidNameError, fold_name, normalize_groups, normalize_name


def test_name_is_stripped_composed_and_otherwise_kept():
    assert normalize_name(" Zoe\u0308 '); DROP-- ") == "Zoë '); DROP--"


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\x1b[2J", "x" * 129, "\udcff"])
def test_invalid_name_is_refused(name):
    with pytest.raises(InvalidNameError):
        normalize_name(name)


@pytest.mark.parametrize(
    "name", ["anne-marie d'arcy", "Anne\u2011Marie\u00a0 D\u00b4Arcy", "\uff21nne-Marie D\u2019Ar\u00adcy"]
)
def test_confusable_names_fold_alike(name):
    assert fold_name(name) == fold_name("Anne-Marie D'Arcy")


def test_accents_distinguish_names():
    assert fold_name("René") != fold_name("Rene")


def test_group_count_is_limited():
    with pytest.raises(InvalidNameError, match="at most 64"):
        normalize_groups(map(str, range(65)))
