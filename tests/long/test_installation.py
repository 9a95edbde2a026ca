"""Installation as users do it, outside the checkout."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from PIL import Image

from tests.support.environment import ROOT, require_available
from tests.support.samples import render_sample

pytestmark = pytest.mark.long


@pytest.mark.parametrize("source", [str(ROOT), f"git+file://{ROOT}"], ids=["wheel", "git"])
def test_demo_runs_from_an_installed_package(tmp_path, source):
    uv = require_available(shutil.which("uv", path=f"{os.environ['PATH']}:{ROOT}/.uv/bin"), "uv")
    directories = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    installation = [uv, "tool", "install", "--python", "3.14", source]
    subprocess.run(installation, cwd=tmp_path, env=get_user_environment() | directories, check=True)
    command = [tmp_path / "bin/crossvein", "demo", "--seconds", "20"]
    assert "MATCH" in subprocess.check_output(command, cwd=tmp_path, env=get_user_environment(), text=True)


def get_user_environment():
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}


def run_installer(root, checkout=ROOT):
    command = [checkout / "scripts/install-service.sh", "--root", root]
    return subprocess.run(command, env=get_user_environment()).returncode


def run_service_command(root, *arguments, **variables):
    command = [root / "usr/local/bin/crossvein", *arguments]
    return subprocess.check_output(command, cwd=root, env=get_user_environment() | variables, text=True)


@pytest.fixture(scope="module")
def service_root():
    """A root directory like a Pi's, in which the service is installed over a manual installation."""
    require_available(os.geteuid() == 0, "root, to switch to the service's account")
    # The service's account cannot enter pytest's directories.
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        root.chmod(0o755)
        for name, text in {
            "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
            "etc/group": "root:x:0:\nvideo:x:44:pi\ndialout:x:20:\ngpio:x:993:\n",
            "boot/firmware/config.txt": "[pi5]\n",
            "opt/crossvein/pyvenv.cfg": "manual",
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        for sample in range(4):
            Image.fromarray(render_sample(1, sample)).save(root / f"{sample}.png")
        assert run_installer(root) == 0
        yield root


def test_account_has_the_device_groups_that_exist(service_root):
    groups = (service_root / "etc/group").read_text().splitlines()
    assert {line.split(":")[0] for line in groups if line.endswith("crossvein")} == {
        "video",
        "dialout",
        "gpio",
    }
    assert ",44,20,993'" in (service_root / "usr/local/bin/crossvein").read_text()


def test_manual_installation_is_preserved(service_root):
    assert (service_root / "opt/crossvein-runtime/previous/pyvenv.cfg").read_text() == "manual"


def test_first_commands_compile_nothing_and_write_as_the_account(service_root):
    output = run_service_command(
        service_root, "enroll", "Alice", "0.png", "1.png", "2.png", NUMBA_DEBUG_CACHE="1"
    )
    output += run_service_command(service_root, "identify", "3.png", NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in output
    assert "data saved" not in output
    assert "Alice" in run_service_command(service_root, "people", "list")
    data_directory = service_root / "var/lib/crossvein"
    assert (data_directory / "crossvein.toml").exists()
    assert {path.stat().st_uid for path in data_directory.iterdir()} == {data_directory.stat().st_uid} != {0}


def test_failed_upgrade_changes_nothing(service_root, tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / ".python-version", tmp_path)
    releases = set(service_root.glob("opt/crossvein-runtime/release-*"))
    assert run_installer(service_root, checkout=tmp_path) != 0
    assert set(service_root.glob("opt/crossvein-runtime/release-*")) == releases
    assert "crossvein" in run_service_command(service_root, "--help")


def test_upgrade_keeps_the_configuration_and_the_previous_release(service_root):
    config_file, old_release = (
        service_root / "var/lib/crossvein/crossvein.toml",
        (service_root / "opt/crossvein").resolve(),
    )
    config_file.write_text('id = "front-door"\n')
    assert run_installer(service_root) == 0
    assert config_file.read_text() == 'id = "front-door"\n'
    assert (service_root / "opt/crossvein-runtime/previous").resolve() == old_release
    assert set(service_root.glob("opt/crossvein-runtime/release-*")) == {
        old_release,
        (service_root / "opt/crossvein").resolve(),
    }
    assert (service_root / "boot/firmware/config.txt").read_text().count("dtparam=strict_gpiod") == 1
