"""Against the virtual camera of the `genicam` package, whose sensor is 800 x 800."""

from functools import partial
from pathlib import Path

import genicam
import numpy as np
import pytest

from device_drivers.faults import DeviceFault


@pytest.fixture
def create_virtual_camera(create_driver):
    return partial(create_driver, "genicam", producer=Path(genicam.__file__).with_name("viky.cti"))


async def test_camera_streams_and_reopens(create_virtual_camera):
    camera = create_virtual_camera()
    for _ in range(2):
        async with camera:
            frames = [await camera.read() for _ in range(8)]
            assert await camera.set_exposure(5) is None
        assert (frames[-1].image.dtype, frames[-1].bit_depth, frames[0].exposure_ms) == (np.uint8, 8, None)
        assert frames[-1].captured_at > frames[0].captured_at


@pytest.mark.parametrize(("pixels", "expected_shape"), [((640, 480), (480, 480)), ((2000, 2000), (800, 800))])
async def test_full_sensor_is_scaled_to_fit(create_virtual_camera, pixels, expected_shape):
    async with create_virtual_camera(pixels=pixels) as camera:
        assert (await camera.read()).image.shape == expected_shape


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gain": 2}, "rejects Gain"),
        ({"device": "no such serial"}, "failed: ."),
        ({"bits": 16}, "no mono format"),
    ],
)
async def test_invalid_setting_is_a_fault(create_virtual_camera, settings, message):
    with pytest.raises(DeviceFault, match=message):
        await create_virtual_camera(**settings).__aenter__()
