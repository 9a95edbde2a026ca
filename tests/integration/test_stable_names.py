"""The names that release 0.1 documented are still present. Additions pass.

test_released_data.py pins the names inside stored formats, by opening files that the release wrote.
"""

import asyncio
import base64
import csv
import json
import re
import shutil
import subprocess
import time
from collections import defaultdict

import jwt
import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from PIL import Image

import crossvein
from harness.bench.runner import Result
from sim.live import Fault
from tests.support.broker import Mosquitto, subscribe_to
from tests.support.environment import BIN, ROOT
from tests.support.released import (
    PROBE_DIRECTORY,
    RELEASE_DIRECTORY,
    copy_data_directory,
    read_released_json,
    run_in_process,
    run_json_command,
    select_released_fields,
)

EXPECTED = read_released_json("expected.json")
PROBE = PROBE_DIRECTORY / "carol.png"
BLANK_IMAGE = np.zeros((240, 320), np.uint8)
HARNESS = "crossvein-harness"

COMMAND_OPTIONS = {
    "crossvein": "--version",
    "crossvein demo": "--seconds --scanner --enroll-on --matcher --json",
    "crossvein compare": "--matcher --explain --json",
    "crossvein enroll": "--finger --group --matcher --profile --data --config --json",
    "crossvein verify": "--matcher --profile --data --config --json",
    "crossvein identify": "--matcher --profile --data --config --json",
    "crossvein run": "--id --broker --replay --once --matcher --profile --data --config --json",
    "crossvein page": "--data --config",
    "crossvein watch": "--broker --data --config",
    "crossvein request": "--key --finger --group --broker --config --json",
    "crossvein key": "--data --config",
    "crossvein schemas": "--out",
    "crossvein init": "--data --config",
    "crossvein doctor": "--data --config --json",
    "crossvein capture": "--subject --finger --device --samples --session --data --config",
    "crossvein backup": "--passphrase-file --data --config",
    "crossvein restore": "--passphrase-file --data --config",
    "crossvein audit": "--out --data --config",
    "crossvein people list": "--data --config --json",
    "crossvein people remove": "--data --config --json",
    "crossvein people groups": "--data --config",
    "crossvein site create": "--broker",
    "crossvein site invite": "--key --out",
    "crossvein site join": "--broker --data --config",
    "crossvein site exclude": "--key --broker --config",
    "crossvein site sync": "--broker --data --config",
    "crossvein site leave": "--data --config",
    "crossvein-harness evaluate": "--out --matcher --protocol --pairs --scores --tune --export --pattern"
    " --cropped --profiles --cache --jobs --json",
    "crossvein-harness reproduce": "--out --paper --people --seed --tune --jobs",
    "crossvein-harness swap": "--out --matcher --train --protocol --steps --pattern --jobs",
    "crossvein-harness simulate": "--scanner --people --samples --seed --truth --jobs",
    "crossvein-harness train": "--out --device --steps --fingers --backbone --start --pattern --cropped"
    " --profiles --jobs",
    "crossvein-harness fit-scores": "--out --matcher --pairs --pattern --cropped --profiles --jobs",
    "crossvein-harness calibrate": "--out --device --reference --lines --pattern --profiles",
    "crossvein-harness bench": "--only --tenfold --no-tenfold --images --json",
}

# `mqtt.broker` is set by the `agent_messages` fixture, which has a broker to name.
CONFIGURATION = """
id = "front-door"
data = "data"
recognition = {matcher = "elastic", profile = "profile.toml", false_accept_rate = 1e-4}
access = {groups = ["staff"], identify = true, free_failures = 5}
page = {enabled = true, host = "127.0.0.1", port = 8484}
simulation = {scanner = "utfv", seed = 0, replay_pause_s = 1}
[mqtt]
username = "front-door"
password_file = "password"
ca_file = "ca.pem"
cert_file = "client.pem"
key_file = "client.key"
home_assistant = true
decision_lifetime_s = 5
[capture]
light_level = 0.5
max_exposure_ms = 33
settle_timeout_s = 3
frame_timeout_s = 3
enrolment_captures = 3
"""
HARDWARE_CONFIGURATIONS = [
    (
        'driver = "picamera2", device = 0, pixels = [640, 480], bits = 8, exposure_ms = 10, gain = 1',
        'driver = "crossvein", port = "uno", outputs = [3, 5], lasers = [5], arm_lasers = true,'
        " finger_switch = true",
    ),
    ('driver = "v4l2", device = "camera", bits = 16', 'driver = "firmata", port = "uno", outputs = [3]'),
    ('driver = "genicam", producer = "a.cti"', 'driver = "pca9685", outputs = [0], bus = 1, address = 0x40'),
    ('driver = "v4l2"', 'driver = "tlc59108", outputs = [0]'),
    ('driver = "v4l2"', 'driver = "gpio", outputs = [9]'),
    ('driver = "v4l2"', 'driver = "always-on"'),
]
SCANNER_FILE = """
[optics]
pixels = [64, 48]
tip = "left"
mirrored = true
pixel_aspect = 1
field_mm = 60
centre_mm = 38
distance_mm = 100
barrel = 0
blur_mm = 0.1
vignette = 0.2
[light]
position = "side"
kind = "laser"
levels = [0.5, 0.5]
span_mm = 60
spread_mm = 9
imbalance = 0
rim_glow = 0.3
surface_share = 0.05
evened = 0
[sensor]
exposure_ms = 10
gain = 1
auto_exposure = 0.5
shot_noise = 0.008
read_noise = 0.002
grain_px = 0
gamma = 1
black = 0.01
clip = 1
sharpen = 0
bits = 8
colour = false
jpeg_quality = 90
[housing]
background = 0.03
texture = 0.2
dust = 1
seed = 0
window = [1, 1]
[[housing.parts]]
shape = "disc"
at = [0.1, 0.1]
size = [0.1, 0.1]
brightness = 1
softness = 0.005
slant = 0
in_front = false
[guide]
along_mm = 2
across_mm = 0.8
height_mm = 1
tilt_deg = 2
pitch_deg = 2
roll_deg = 8
bend_deg = 4
pressure = 0.2
fingers = 1
finger_gap_mm = 4
"""
# Users' calibrated files name the bundled models, so those file names are pinned too.
MATCHER_FILES = [
    'method = "elastic"\nmodel = "descriptor.onnx"',
    'method = "miura"\nparameters = {sigma = 1.5, shift_across = 10, shift_along = 20, rotation_deg = 0,'
    " gabor_sigma = 0, zoom = 1}",
    'method = "miura"\npreprocessing = {edges = "lee", geometry = "roi", contrast = "local"}',
    'method = "dfvr"\nmodel = "dfvr.onnx"\nparameters = {radius = 12, shift_across = 15, shift_along = 27,'
    " cap = 2, stiffness = 0.03, slack = 12}",
    'method = "pcae"\nmodel = "pcae.onnx"\nparameters = {zoom = 2.5, stride = 10, shift_across = 16,'
    " shift_along = 32, longest = 122}",
    'method = "embedding"\nmodel = "cnn-resnet18-3.onnx"\n'
    'parameters = {fit = "crop", levels = "range", raw_score = "distance"}',
    'method = "embedding"\nmodel = "triplet.onnx"\n'
    'parameters = {fit = "stretch", levels = "standard", raw_score = "inverse-distance"}',
]
# The schemas type these as plain strings or omit them, and most need a device fault to occur.
SOURCE_ONLY_NAMES = """
    ambiguous simulated_enrolment slow_down gallery_unreadable audit_unwritable camera_lost camera_timeout
    camera_setting exposure_ignored frozen_feed replayed_feed stale_frames light_ignored lights_lost
    lights_setting interlock_open laser_time_limit laser_disarmed CROSSVEIN_MQTT_PASSWORD CROSSVEIN_PASSPHRASE
    verify_only CROSSVEIN_OPERATOR_KEY CREDENTIALS_DIRECTORY page-address
"""


def find_missing(names, actual):
    """Return those of the whitespace-separated `names` that `actual` lacks."""
    return [name for name in names.split() if name not in actual]


def collect_schema_names(node, path=()):
    """Yield the path of each model title, property and enum value in a JSON Schema."""
    if isinstance(node, list):
        for item in node:
            yield from collect_schema_names(item, path)
    elif isinstance(node, dict):
        yield from ((*path, value) for value in node.get("enum", ()))
        for name, child in node.get("properties", {}).items():
            yield (*path, node["title"], name)
            yield from collect_schema_names(child, (*path, node["title"], name))
        yield from collect_schema_names(node.get("anyOf"), path)


def read_schema_names(path):
    """Return the names in a schema file, independent of whether a definition is inline or referenced."""
    text = path.read_text(encoding="utf-8")
    definitions = json.loads(text).get("$defs", {})

    def resolve_reference(node):
        if "$ref" not in node:
            return node
        definition = definitions[node["$ref"].removeprefix("#/$defs/")]
        return json.loads(json.dumps(definition), object_hook=resolve_reference)

    return set(collect_schema_names(json.loads(text, object_hook=resolve_reference)))


def get_released_fields(schema_name):
    return read_released_json(f"schemas/{schema_name}.json")["properties"].keys()


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_command_has_its_options(command):
    name, *arguments = command.split()
    output = re.sub(r"\x1b\[[\d;]*m", "", run_in_process(*arguments, "--help", name=name).stdout)
    assert find_missing(COMMAND_OPTIONS[command], re.findall(r"--[a-z-]+", output)) == []


@pytest.mark.parametrize(
    ("camera", "lights"), HARDWARE_CONFIGURATIONS, ids=range(len(HARDWARE_CONFIGURATIONS))
)
def test_configuration_keys_are_accepted(tmp_path, camera, lights):
    path = tmp_path / "crossvein.toml"
    path.write_text(f"camera = {{{camera}}}\nlights = {{{lights}}}\n{CONFIGURATION}")
    shutil.copy(RELEASE_DIRECTORY / "calibration/profile.toml", tmp_path)
    assert run_json_command("people", "list", "--config", path) == [[]]


def test_unknown_configuration_key_is_rejected(tmp_path):
    (tmp_path / "crossvein.toml").write_text(f"{CONFIGURATION}unknown_key = 1")
    assert "unknown_key" in run_in_process("people", "list", "--data", tmp_path, exit_code=2).stderr


def test_compare_output_has_its_fields():
    (result,) = run_json_command("compare", PROBE, PROBE)
    assert find_missing("mode outcome score threshold matcher elapsed_ms match raw_score", result) == []
    assert (result["mode"], result["outcome"], result["match"]) == ("compare", "match", True)


def test_people_commands_have_their_fields(tmp_path):
    (enrolled,) = run_json_command("enroll", "Carol", PROBE, "--data", tmp_path)
    assert enrolled.items() >= {"person": "Carol", "finger": "unnamed", "added": 1, "captures": 1}.items()
    ((person,),) = run_json_command("people", "list", "--data", tmp_path)
    assert find_missing("person fingers captures unusable_captures enrolled_at groups", person) == []
    (removed,) = run_json_command("people", "remove", "Carol", "--data", tmp_path)
    assert removed.items() >= {"person": "Carol", "removed": 1}.items()


def test_doctor_output_has_its_fields(tmp_path):
    (tmp_path / "crossvein.toml").write_text('simulation.scanner = "idiap"')
    results = run_json_command("doctor", "--data", tmp_path, exit_code=None)
    assert {tuple(find_missing("check result message", result)) for result in results} == {()}
    assert {"ok", "warning"} <= {result["result"] for result in results} <= {"ok", "warning", "problem"}


def test_benchmark_result_has_its_fields():
    assert find_missing("interface feature scale ms megabytes", Result._fields) == []


@pytest.mark.parametrize(
    ("configuration", "image_name", "outcome", "reason", "exit_code"),
    [
        ("", "carol.png", "match", None, 0),
        ("", "erin.png", "no_match", None, 1),
        ('access.groups = ["staff"]', "carol.png", "no_match", "not_admitted", 1),
        ("", "missing.png", "fault", "unreadable_image", 2),
    ],
)
def test_outcome_has_its_reason_and_exit_code(
    tmp_path, configuration, image_name, outcome, reason, exit_code
):
    data_directory = copy_data_directory("front-door", tmp_path)
    (data_directory / "crossvein.toml").write_text(configuration)
    image = PROBE_DIRECTORY / image_name
    (result,) = run_json_command("identify", image, "--data", data_directory, exit_code=exit_code)
    assert (result["outcome"], result["reason"]) == (outcome, reason)


def test_empty_gallery_has_its_reason(tmp_path):
    (result,) = run_json_command("identify", PROBE, "--data", tmp_path, exit_code=1)
    assert result["reason"] == "nobody_enrolled"


def test_unusable_image_exits_with_3(tmp_path):
    Image.fromarray(BLANK_IMAGE).save(tmp_path / "blank.png")
    (result,) = run_json_command("compare", tmp_path / "blank.png", PROBE, exit_code=3)
    assert result["outcome"] == "retry"


def test_codes_and_environment_variables_occur_in_the_source():
    paths = (path for package in ("agent", "device_drivers") for path in (ROOT / package).rglob("*.py"))
    words = {word for path in paths for word in re.findall(r"[\w-]+", path.read_text(encoding="utf-8"))}
    assert find_missing(SOURCE_ONLY_NAMES, words) == []


@pytest.mark.parametrize("name", ["decision.json", "state.json", "request.json", "response.json"])
def test_schema_has_its_titles_fields_and_values(tmp_path, name):
    run_in_process("schemas", "--out", tmp_path)
    released_names = read_schema_names(RELEASE_DIRECTORY / "schemas" / name)
    assert len(released_names) > 10
    assert released_names - read_schema_names(tmp_path / name) == set()
    assert released_names - read_schema_names(ROOT / "docs/schemas" / name) == set()


async def record_agent_messages(broker, data_directory):
    """Run a simulated agent, send it requests as docs/requests.md does, and return payloads by topic."""
    key = jwt.Key.load(read_released_json("operator.key")["private_key"], "EdDSA")
    payloads = defaultdict(list)

    async def receive_until(topic, predicate=lambda payload: True):
        while not any(map(predicate, payloads[topic])):
            message = await anext(client.messages)
            text = message.payload.decode()
            payloads[message.topic.value].append(json.loads(text) if text.startswith("{") else text)

    async def send_request(verb, request_id, **claims):
        claims |= {"aud": "door", "jti": request_id, "exp": time.time() + 120, "verb": verb}
        await client.publish(f"crossvein/door/request/{verb}", jwt.encode(claims, key), qos=1)
        await receive_until(f"crossvein/door/response/{verb}", lambda payload: payload["id"] == request_id)

    async with asyncio.timeout(100), subscribe_to(broker, "crossvein/door/#") as client:
        await client.subscribe("homeassistant/#", qos=1)
        agent = await asyncio.create_subprocess_exec(
            BIN / "crossvein", "run", "--id", "door", "--data", data_directory, stdout=subprocess.DEVNULL
        )
        try:
            await receive_until("crossvein/door/state", lambda state: state["site"] == "in_step")
            await receive_until("crossvein/door/decision")
            await send_request("list", "new-request")
            await send_request("list", EXPECTED["used_request_id"])
            await send_request("enroll", "enrolment", person="Frank", finger="left-index", groups=["staff"])
            await receive_until("crossvein/door/state", lambda state: state["errand"] is not None)
            await send_request("cancel", "cancellation")
        finally:
            agent.terminate()
            await agent.wait()
        await receive_until("crossvein/door/availability", lambda payload: payload == "offline")
    return dict(payloads)


@pytest.fixture(scope="module")
def agent_messages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("agent")
    data_directory, broker = copy_data_directory("front-door", directory), Mosquitto(directory)
    # The long timeouts keep the result independent of machine load.
    (data_directory / "crossvein.toml").write_text(f"""
        mqtt = {{broker = "{broker.url}", decision_lifetime_s = 300}}
        capture = {{settle_timeout_s = 60, frame_timeout_s = 60}}
        simulation.scanner = "idiap"
        page.enabled = false
    """)
    broker.start()
    try:
        return asyncio.run(record_agent_messages(broker, data_directory))
    finally:
        broker.stop()


def test_availability_topic_has_its_values(agent_messages):
    assert set(agent_messages["crossvein/door/availability"]) == {"online", "offline"}


def test_state_topic_has_its_fields(agent_messages):
    states = agent_messages["crossvein/door/state"]
    assert states[-1].keys() >= get_released_fields("state")
    assert {state["errand"] for state in states} == {None, "enroll"}


def test_decision_is_signed_with_the_released_key(agent_messages):
    decision = agent_messages["crossvein/door/decision"][0]
    key = jwt.Key.load(EXPECTED["data_directories"]["front-door"]["public_key"], "EdDSA")
    claims = jwt.decode(decision["signature"], key)
    assert decision.keys() >= get_released_fields("decision")
    assert (claims | {"signature": decision["signature"]}).items() >= decision.items()
    assert "exp" in claims


def test_response_is_signed_and_encrypted_as_documented(agent_messages):
    response = agent_messages["crossvein/door/response/list"][0]
    assert response.keys() >= get_released_fields("response")
    secret = read_released_json("operator.key")["scanners"][response["member"]]
    ciphertext = base64.b64decode(jwt.decode(response["signature"], jwt.Key.load(secret, "HS256"))["sealed"])
    plaintext = AESGCM(bytes.fromhex(secret)).decrypt(ciphertext[:12], ciphertext[12:], b"response")
    expected = EXPECTED["data_directories"]["front-door"]["people"]
    assert select_released_fields(json.loads(plaintext)["people"], expected) == expected


def test_request_id_in_the_released_audit_database_is_rejected(agent_messages):
    response = agent_messages["crossvein/door/response/list"][-1]
    assert (response["id"], response["error"]) == (EXPECTED["used_request_id"], "repeated")


def test_progress_has_its_fields(agent_messages):
    response = agent_messages["crossvein/door/response/enroll"][0]
    assert response["done"] is False
    assert find_missing("captured wanted advice", response["progress"]) == []


def test_home_assistant_entities_keep_their_ids(agent_messages):
    components = agent_messages["homeassistant/device/crossvein/door/config"][0]["components"]
    unique_ids = {component.get("unique_id") for component in components.values()}
    names = ("decision", "problem", "state", "fault", "enrolled", "site")
    assert unique_ids >= {f"crossvein_door_{name}" for name in names}
    assert find_missing("match no_match retry fault test_match", components["decision"]["event_types"]) == []


def test_python_names_are_exported():
    names = """Candidate Comparison Finger Index InputError Matcher Profile Reason Template UnusableImage
        compare extract read_image read_profile threshold_for"""
    assert find_missing(names, crossvein.__all__) == []
    assert issubclass(crossvein.InputError, ValueError)
    reasons = [reason.value for reason in crossvein.Reason]
    assert find_missing("no_finger too_dark over_exposed moved too_little_detail", reasons) == []


def test_python_calls_keep_their_parameters_and_attributes():
    image = crossvein.read_image(path=PROBE)
    probe = crossvein.extract(image=image, matcher="elastic", profile=crossvein.Profile())
    reference = crossvein.Template.from_bytes(data=probe.to_bytes())
    comparison = crossvein.compare(reference=reference, probe=probe)
    assert (bool(comparison), comparison.match, comparison.matcher) == (True, True, "elastic")
    assert comparison.raw_score > 0
    assert comparison.threshold == crossvein.threshold_for(comparisons=1, false_accept_rate=1e-4)
    (candidate,) = crossvein.Index(templates=[reference]).search(probe=probe)
    assert (candidate.index, candidate.score, candidate.match) == (0, pytest.approx(comparison.score), True)


def assert_matcher_loads(matcher):
    # `extract` raises InputError for an invalid matcher before it examines the image.
    with pytest.raises(crossvein.UnusableImage) as error:
        crossvein.extract(BLANK_IMAGE, str(matcher))
    assert error.value.reason in crossvein.Reason


@pytest.mark.parametrize("name", ["elastic", "miura", "miura-gabor", "dfvr", "pcae", "cnn", "triplet"])
def test_matcher_name_resolves(name):
    assert_matcher_loads(name)


@pytest.mark.parametrize("paper", ["arican2024", "prommegger2022"])
def test_published_preprocessing_resolves(paper):
    assert_matcher_loads(f"miura@{paper}")


def test_unknown_matcher_name_is_rejected():
    with pytest.raises(crossvein.InputError, match="no-such-matcher"):
        crossvein.extract(BLANK_IMAGE, "no-such-matcher")


@pytest.mark.parametrize("content", MATCHER_FILES, ids=range(len(MATCHER_FILES)))
def test_matcher_file_keys_are_accepted(tmp_path, content):
    (tmp_path / "matcher.toml").write_text(content)
    assert_matcher_loads(tmp_path / "matcher.toml")


def test_preprocessing_defaults_are_unchanged(tmp_path):
    # The calibration's digest omits default values, so it stays valid only if these are the defaults.
    path = shutil.copytree(RELEASE_DIRECTORY / "calibration", tmp_path / "calibration") / "embedding.toml"
    defaults = """
        [preprocessing]
        edges = "network"
        remove_border = false
        geometry = "unwrap"
        crop_fingertip = false
        contrast = "none"
        icp = false
        joints = false
    """
    path.write_text(path.read_text() + defaults)
    assert run_json_command("compare", PROBE, PROBE, "--matcher", path)[0]["match"]


def test_custom_matcher_is_evaluated_with_the_documented_outputs(tmp_path, monkeypatch):
    (tmp_path / "documented_matcher.py").write_text("""
import crossvein
import cv2

class Mine(crossvein.Matcher):
    def describe(self, finger):
        assert isinstance(finger, crossvein.Finger) and 0 <= finger.picture.min() < finger.picture.max() <= 1
        assert len(finger.outline.edges) == 2
        assert finger.surface.valid.shape == finger.surface.brightness.shape
        return cv2.resize(finger.surface.brightness, (64, 24))

    def similarity(self, reference, probe):
        return float(cv2.matchTemplate(reference, probe, cv2.TM_CCOEFF_NORMED)[0, 0])
""")
    monkeypatch.syspath_prepend(tmp_path)
    rows = ["path,device,subject,finger,sample,session"]
    for subject in ("carol", "erin"):
        for sample in (1, 2):
            # Byte-identical copies would be excluded as self-pairs.
            image = crossvein.read_image(PROBE_DIRECTORY / f"{subject}.png")[:, sample:]
            Image.fromarray(image).save(tmp_path / f"{subject}-{sample}.png")
            rows.append(f"{subject}-{sample}.png,idiap,{subject},right-index,{sample},1")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    output_directory, matcher = tmp_path / "results", "documented_matcher:Mine"
    arguments = ("--out", output_directory, "--matcher", matcher, "--protocol", "all", "--jobs", 1)
    (metrics,) = run_json_command("evaluate", tmp_path, *arguments, "--export", name=HARNESS)
    assert find_missing("protocol simulated images pairs matchers", metrics) == []
    assert "device_pairs" in metrics["matchers"][matcher]
    file_names = [path.name for path in output_directory.iterdir()]
    assert find_missing("report.html scores.csv metrics.json tables export cache", file_names) == []
    scores = list(csv.DictReader((output_directory / "scores.csv").read_text().splitlines()))
    assert find_missing("matcher reference probe mated score match", scores[0]) == []
    assert [bool(row["score"]) for row in scores] == [True] * 6


def test_simulator_accepts_scanner_keys_and_writes_the_documented_files(tmp_path):
    (tmp_path / "mine.toml").write_text(SCANNER_FILE)
    output_directory = tmp_path / "fingers"
    arguments = ("--scanner", tmp_path / "mine.toml", "--people", 1, "--samples", 1, "--truth", "--jobs", 1)
    run_in_process("simulate", output_directory, *arguments, name=HARNESS)
    header = (output_directory / "manifest.csv").read_text(encoding="utf-8-sig").splitlines()[0]
    assert find_missing("path device subject finger sample session", header.split(",")) == []
    assert (output_directory / "simulated.json").is_file()
    assert (output_directory / "mine/0001/left-index-1.png").is_file()
    with np.load(output_directory / "mine/0001/left-index-1.npz") as truth:
        assert find_missing("mask outline joints pose along_mm angle", truth) == []


def test_simulated_scanners_and_faults_keep_their_names():
    scanners = [path.stem for path in (ROOT / "sim/scanners").glob("*.toml")]
    assert find_missing("utfv zkteco idiap ntnu pfv-l pfv-c plus-laser plus-led plus-fr", scanners) == []
    faults = "FROZEN_FEED LOST_CAMERA HUNG_CAMERA DEAD_LIGHT STUCK_LIGHT LOST_LIGHTS"
    assert find_missing(faults, Fault.__members__) == []


@pytest.mark.parametrize("name", ["mosquitto.acl", "node-red.json", "crossvein.service"])
def test_documented_example_exists(name):
    assert (ROOT / "examples" / name).is_file()
