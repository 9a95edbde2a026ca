import json
import subprocess

import pytest

from crossvein import compare, extract, read_image
from tests.support.cli import parse_json_lines, run_cli, run_harness
from tests.support.environment import find_program, get_real_data_directory


@pytest.mark.parametrize(
    ("name", "has_pair_list", "max_eer", "max_false_matches"),
    [("nupt", False, 0.01, 7), ("scut", True, 0.01, 0), ("mmcbnu", True, 0.003, 0)],
)
def test_error_rates(name, has_pair_list, max_eer, max_false_matches, tmp_path):
    directory = get_real_data_directory() / name
    process = run_harness(
        "evaluate",
        directory,
        "--out",
        tmp_path,
        "--json",
        *(["--pairs", directory / "pairs.csv"] * has_pair_list),
    )
    metrics = json.loads(process.stdout)["matchers"]["elastic"]
    assert metrics["eer"] <= max_eer
    assert metrics["false_matches"] <= max_false_matches
    assert metrics["fnmr"] < 0.08


def test_original_files_match_themselves():
    templates = [
        extract(read_image(path)) for path in sorted((get_real_data_directory() / "as-saved").iterdir())
    ]
    assert [compare(template, template).match for template in templates] == [True] * 4


def test_enrolled_on_one_scanner_and_recognised_on_another(mosquitto, tmp_path):
    scut, data = get_real_data_directory() / "scut", ("--data", tmp_path / "data")
    for finger in "1234":
        images = [scut / "设备1" / f"590-{finger}-{sample}-1.png" for sample in "123"]
        assert run_cli("enroll", f"person-{finger}", *images, *data).returncode == 0
    subscribe_command = [
        find_program("mosquitto_sub"),
        "-h",
        "127.0.0.1",
        "-p",
        str(mosquitto.port),
        "-q",
        "1",
        "-c",
        "-i",
        "test",
    ]
    subscribe_command += ["-t", "crossvein/door/decision"]
    subprocess.run([*subscribe_command, "-E"], check=True)
    process = run_cli(
        "run", "--id", "door", "--broker", mosquitto.url, "--replay", scut / "设备2", "--once", *data
    )
    decisions = parse_json_lines(
        subprocess.check_output([*subscribe_command, "-C", "40", "-W", "10"], text=True)
    )
    is_correct = [
        decision["person"] == f"person-{decision['source'].split('-')[1]}"
        for decision in decisions
        if decision["outcome"] == "match"
    ]
    assert process.returncode == 0
    assert len(is_correct) >= 38
    assert all(is_correct)
