import sys
from pathlib import Path

from device_drivers.pin_backend import load_pin_backend


def test_lgpio_leaves_no_file_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "lgpio.py").write_text("open('.lgd-nfy0', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "lgpio", raising=False)
    load_pin_backend()
    assert sys.modules.pop("lgpio")
    assert Path.cwd() == tmp_path
    assert not Path(".lgd-nfy0").exists()
