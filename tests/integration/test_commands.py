import json
import subprocess

import numpy as np
from PIL import Image

from tests.support.cli import parse_json_lines, run_cli
from tests.support.environment import BIN
from tests.support.samples import render_sample

BLANK = np.full((240, 320), 120, np.uint8)


def test_compare_answers_with_its_exit_status(saved, tmp_path):
    first, same, other = (
        saved("a.png", render_sample(1)),
        saved("b.png", render_sample(1, 1)),
        saved("c.png", render_sample(2)),
    )
    process = run_cli("compare", first, same, "--json", "--explain", tmp_path / "why.png")
    result = json.loads(process.stdout)
    assert (process.returncode, result["outcome"], result["match"], result["threshold"]) == (
        0,
        "match",
        True,
        4,
    )
    with Image.open(tmp_path / "why.png") as explanation:
        assert explanation.width > 1000
    assert run_cli("compare", first, other).returncode == 1
    process = run_cli("compare", saved("blank.png", BLANK), tmp_path / "blank.png", "--json")
    assert (process.returncode, json.loads(process.stdout)["reason"]) == (3, "no_finger")
    assert run_cli("compare", first, same, "--explain", first).returncode == 2
    process = run_cli("compare", first, tmp_path / "\x1b[31mnone")
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert "\x1b" not in process.stderr


def test_a_person_from_enrolment_to_removal(saved, tmp_path):
    data, name = ("--data", tmp_path / "data"), "[bold]Zoë :smile:"
    images = [saved(f"{k}.png", render_sample(1, k)) for k in range(3)]
    impostor, blank = saved("s.png", render_sample(2)), saved("blank.png", BLANK)
    assert run_cli("enroll", name, images[0], blank, *data).returncode == 3
    assert run_cli("enroll", name, *images[:2], "--finger", "left", *data).returncode == 0
    assert name in run_cli("people", "list", *data).stdout
    assert json.loads(run_cli("people", "list", "--json", *data).stdout)[0]["fingers"] == {"left": 2}

    process = run_cli("verify", name, images[2], "--json", *data)
    assert (process.returncode, json.loads(process.stdout)["mode"]) == (0, "verify")
    assert run_cli("verify", name, impostor, *data).returncode == 1
    assert run_cli("verify", "nobody", impostor, *data).returncode == 2
    process = run_cli("identify", images[2], impostor, tmp_path / "none", blank, "--json", *data)
    outcomes = [(line["outcome"], line["person"]) for line in parse_json_lines(process.stdout)]
    assert (process.returncode, outcomes) == (
        3,
        [("match", name), ("no_match", None), ("fault", None), ("retry", None)],
    )

    assert run_cli("people", "remove", name, *data).returncode == 0
    assert run_cli("identify", images[2], *data).returncode == 1


def test_enrolment_from_the_scanner_says_that_it_is_simulated(tmp_path):
    process = run_cli("enroll", "a", "--json", "--data", tmp_path)
    assert (process.returncode, json.loads(process.stdout)["captures"]) == (0, 3)
    assert "simulating" in process.stderr


def test_a_replay_decides_once_for_each_image(config, enrolled, saved, tmp_path):
    enrolled("a", 1)
    for name, image in {
        "b/1.png": render_sample(1, 3),
        "b/2.PNG": render_sample(1, 3),
        "a.png": BLANK,
        "d.png": render_sample(2),
    }.items():
        saved(f"images/{name}", image)
    (tmp_path / "images/c.png").write_text("broken")
    (tmp_path / "images/notes.txt").write_text("no image")
    (tmp_path / "images/._a.png").write_text("hidden")
    (tmp_path / "images/d.png").rename(tmp_path / "images/d")
    process = run_cli("run", "--replay", tmp_path / "images", "--once", "--json", "--data", config.data)
    assert process.returncode == 0
    assert [(line["source"], line["outcome"]) for line in parse_json_lines(process.stdout)] == [
        ("a.png", "retry"),
        ("b/1.png", "match"),
        ("b/2.PNG", "match"),
        ("c.png", "fault"),
        ("d", "no_match"),
    ]
    assert all(
        line["scanner"].endswith("-replay") and line["origin"] == "replay"
        for line in parse_json_lines(process.stdout)
    )


def test_the_demo_admits_enrolled_people_and_no_impostor(tmp_path):
    observed = set()
    with subprocess.Popen(
        [BIN / "crossvein", "demo", "--seconds", "90", "--json"], stdout=subprocess.PIPE
    ) as demo:
        for decision in map(json.loads, demo.stdout):
            if decision["score"] is not None:
                observed.add((decision["source"], decision["person"]))
            if len(observed) == 3:
                demo.terminate()
    assert demo.returncode == 0
    assert {("presented: member-1", "member-1"), ("presented: an impostor", None)} <= observed
    assert all(source == f"presented: {person or 'an impostor'}" for source, person in observed)
    assert not (tmp_path / "home").exists()
