"""Static checks of the unit and the installer. tests/long/test_installation.py runs the installer."""

import subprocess

from tests.support.environment import BIN, ROOT, find_program


def test_systemd_accepts_the_unit(tmp_path):
    unit = (ROOT / "examples/crossvein.service").read_text().replace("/opt/crossvein/bin", str(BIN))
    (tmp_path / "crossvein.service").write_text(unit)
    command = [find_program("systemd-analyze"), "verify", tmp_path / "crossvein.service"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0
    assert "crossvein.service" not in process.stderr


def test_shellcheck_accepts_the_installer():
    subprocess.run([find_program("shellcheck"), ROOT / "scripts/install-service.sh"], check=True)
