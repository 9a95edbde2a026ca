import contextlib
import subprocess
import sys
import tempfile

import pytest

from agent.web.address import ADDRESS_FILE, DEMO_DIRECTORY_PREFIX, list_addresses, register_address
from crossvein.errors import InputError
from tests.support.console import invoke_cli

FIRST, SECOND = "http://127.0.0.1:1/#first-token", "http://127.0.0.1:2/#second"


def test_second_agent_leaves_the_first_address(tmp_path):
    with register_address(tmp_path, FIRST):
        with register_address(tmp_path, SECOND):
            result = invoke_cli("page", "--data", tmp_path)
            assert (result.stdout, SECOND in result.stderr) == (f"{FIRST}\n", True)
        assert (tmp_path / ADDRESS_FILE).read_text() == FIRST
    assert list(tmp_path.iterdir()) == []


def test_second_agent_is_found_after_the_first_has_stopped(tmp_path):
    with contextlib.ExitStack() as first_agent:
        first_agent.enter_context(register_address(tmp_path, FIRST))
        with register_address(tmp_path, SECOND):
            first_agent.close()
            assert list_addresses(tmp_path) == [SECOND]


def test_address_of_a_killed_agent_is_not_printed(tmp_path):
    script = (
        "import os, pathlib, sys; from agent.web.address import register_address\n"
        "with register_address(pathlib.Path(sys.argv[1]), sys.argv[2]): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path, FIRST])
    assert (tmp_path / ADDRESS_FILE).read_text() == FIRST
    with pytest.raises(InputError, match="no agent is serving"):
        invoke_cli("page", "--data", tmp_path)


def test_stale_file_is_reused(tmp_path):
    (tmp_path / ADDRESS_FILE).write_text(FIRST)
    with register_address(tmp_path, SECOND):
        assert (tmp_path / ADDRESS_FILE).read_text() == SECOND


def test_demo_is_found_without_options(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (directory := tmp_path / f"{DEMO_DIRECTORY_PREFIX}1").mkdir()
    with register_address(directory, FIRST):
        assert invoke_cli("page").stdout == f"{FIRST}\n"


def test_unwritable_directory_does_not_prevent_the_start(tmp_path, caplog):
    with register_address(tmp_path / "missing", FIRST):
        assert "cannot store the page's address" in caplog.text


def test_running_agent_registers_its_address(agent):
    assert invoke_cli("page", "--data", agent.config.data).stdout == f"{agent.address}\n"
