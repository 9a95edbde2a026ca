import pytest

from harness.bench.commands import measure_command


def test_memory_is_the_command_s_own():
    ballast = b"x" * (300 << 20)
    assert 5 < measure_command("crossvein --help", {}).megabytes < len(ballast) / 2**20


def test_failed_command_is_an_error_and_not_a_timing(tmp_path):
    with pytest.raises(RuntimeError, match="exited with status 2"):
        measure_command("crossvein compare {image} {image}", {"image": tmp_path / "missing.png"})
