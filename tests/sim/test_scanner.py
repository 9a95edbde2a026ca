import pytest

from crossvein import InputError
from sim.scanner import load_scanner


def test_unknown_key_is_reported(tmp_path):
    (tmp_path / "custom.toml").write_text("[optics]\npixel = [100, 100]")
    with pytest.raises(InputError, match="optics: unknown key 'pixel'"):
        load_scanner(str(tmp_path / "custom.toml"))


def test_unknown_name_lists_the_named_scanners():
    with pytest.raises(InputError, match="one of utfv, zkteco"):
        load_scanner("utfvp")
