import re

import pytest

from tests.support.gallery import enroll_samples, flip_bit


@pytest.mark.parametrize(
    ("file_name", "table", "column", "condition", "row"),
    [
        ("gallery.db", "templates", "template", "1", "template/[0-9a-f]{32}"),
        ("gallery.db", "captures", "label", "1", "label/[0-9a-f]{32}"),
        ("gallery.db", "captures", "image", "1", "image/[0-9a-f]{32}: a capture of 'Alice'"),
        ("gallery.db", "facts", "fact", "kind = 'person'", "person/[0-9a-f]{32}"),
        ("audit.db", "entries", "value", "1", "audit/1:"),
    ],
)
def test_flipped_bit_is_named_and_repaired_while_the_rest_works(
    cli, tmp_path, file_name, table, column, condition, row
):
    for name, person in (("Alice", 1), ("Bob", 2)):
        enroll_samples(tmp_path / "d", name, person, [0])
    flip_bit(tmp_path / "d" / file_name, table, column, condition)
    assert re.search(row, cli("check --data d", 2).stdout)
    for line in (
        "people list",
        "audit",
        "backup b",
        "verify Bob Y2.png",
        "people export Bob --out b.zip",
        "enroll Carol Z.png",
    ):
        cli(f"{line} --data d")
    cli("check --repair --data d")
    assert "intact" in cli("check --data d").stdout


def test_corrupt_identity_is_named_and_replaced(cli, tmp_path):
    enroll_samples(tmp_path / "d", "Alice", 1, [0])
    public_key = cli("key --data d").stdout
    flip_bit(tmp_path / "d/gallery.db", "facts", "fact", "kind = 'scanner'")
    assert "crossvein check" in cli("key --data d", 2).stderr
    assert "new signing key" in cli("check --repair --data d").stdout
    assert cli("key --data d").stdout != public_key
