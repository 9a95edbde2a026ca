import numpy as np

from sim.anatomy import create_finger
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import Guide, Housing, Part, Scanner, Sensor

NOISELESS_SENSOR = Sensor(shot_noise=0, read_noise=0, black=0)


def render_noiseless(levels=None, **tables):
    scanner = Scanner(sensor=NOISELESS_SENSOR, **tables)
    return render_finger(scanner, create_finger(7, 1, "left-index"), Pose(), np.random.default_rng(0), levels)


def test_room_is_visible_around_the_finger_with_the_lights_off():
    sample = render_noiseless([0] * 6, housing=Housing(room=0.5))
    assert sample.image[~sample.mask].mean() > 25
    assert np.median(sample.image[sample.mask]) == 0


def test_glare_of_a_visible_led_reaches_the_finger():
    led = Part(shape="disc", at=(0.5, 0.75), size=(0.05, 0.07), brightness=12)
    plain, glaring = (
        render_noiseless(housing=Housing(parts=(part,)))
        for part in (led, led.model_copy(update={"glare": 4}))
    )
    assert (glaring.image.astype(int) - plain.image)[plain.mask].max() > 50


def test_rounded_window_darkens_the_corners_only():
    image = render_noiseless(housing=Housing(background=1, window_roundness=1)).image
    assert image[20, 20] == 0
    assert image[20, 160] > 40


def test_neighbour_brightness_does_not_affect_the_central_finger():
    equal, brighter = (render_noiseless(guide=Guide(fingers=2, neighbour_brightness=gain)) for gain in (1, 2))
    assert brighter.image[~equal.mask].mean() > 1.5 * equal.image[~equal.mask].mean()
    assert brighter.image[equal.mask].mean() < 1.01 * equal.image[equal.mask].mean()
