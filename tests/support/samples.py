"""Seeded simulated samples and cameras."""

from functools import cache

from sim.anatomy import create_finger
from sim.live import SimulatedCamera, SimulatedPresentation
from sim.scanner import load_scanner
from sim.seeded_sample import render_seeded_sample


@cache
def render_with_truth(person, sample=0, scanner="utfv", finger="right-index"):
    return render_seeded_sample(7, person, sample, scanner, finger)


def render_sample(*args, **kwargs):
    return render_with_truth(*args, **kwargs).image


def create_presentation(person, **timing):
    return SimulatedPresentation(create_finger(7, person, "right-index"), **timing)


def create_camera(presentations, scanner="plus-fr", **options):
    return SimulatedCamera(load_scanner(scanner), iter(presentations), **{"fps": 1000} | options)
