import itertools

import pytest

from crossvein import InputError
from sim.population import MAX_PENDING_PRESENTATIONS, SimulatedPopulation


@pytest.fixture
def population(tmp_path):
    (tmp_path / "tiny.toml").write_text("[optics]\npixels = [48, 32]")
    return SimulatedPopulation(str(tmp_path / "tiny.toml"), 0, lambda: [("Ada", "left-index")], fps=5000)


def request_presentation(population, person):
    return population.present_finger(person, "right-index", population.scanner_name)


async def read_presentations(population, frame_count):
    """Return (label, frame count) for each run of frames with a finger."""
    labels = [(await population.camera.read()).source for _ in range(frame_count)]
    return [(label, len(list(run))) for label, run in itertools.groupby(labels) if label]


async def read_labels(population, frame_count):
    return [label for label, _ in await read_presentations(population, frame_count)]


async def test_automatic_sequence_includes_impostors(population):
    assert await read_labels(population, 300) == ["presented: Ada"] * 2 + ["presented: an impostor"]


async def test_requests_are_presented_completely_and_in_order(population):
    first = request_presentation(population, "Bo")
    assert await read_presentations(population, 13) == [(first, 1)]
    second = request_presentation(population, "Bo")
    assert population.pending_count == 2
    assert await read_presentations(population, 270) == [(first, 121), (second, 122)]
    assert population.pending_count == 0


async def test_request_interrupts_an_automatic_presentation(population):
    await read_labels(population, 20)
    label = request_presentation(population, "Bo")
    assert await read_labels(population, 20) == [label]


async def test_request_is_presented_once_between_pinned_presentations(population):
    with population.pin_finger("Cy", "left-ring"):
        label = request_presentation(population, None)
        assert await read_labels(population, 160) == [label, "presented: Cy"]


async def test_pause_stops_a_pinned_finger(population):
    with population.pin_finger("Cy", "left-ring"):
        population.is_paused = True
        assert await read_labels(population, 30) == []


def test_full_queue_is_an_error(population):
    for _ in range(MAX_PENDING_PRESENTATIONS):
        request_presentation(population, "Bo")
    with pytest.raises(InputError, match="already pending"):
        request_presentation(population, "Bo")
