import numpy as np
import pytest
from PIL import Image

from agent.capture.replay_source import ReplaySource
from device_drivers.interfaces import EndOfFrames
from sim.replay import create_replay_device


async def test_each_image_is_one_presentation(tmp_path):
    for name in ("a.png", "b.png"):
        Image.fromarray(np.zeros((8, 8), np.uint8)).save(tmp_path / name)
    source = ReplaySource(create_replay_device(tmp_path, once=True).camera)
    async with source.open():
        presentations = [await source.next_presentation() for _ in range(2)]
        with pytest.raises(EndOfFrames):
            await source.next_presentation()
    assert [presentation.frame.source for presentation in presentations] == ["a.png", "b.png"]
    assert source.latest_frame is presentations[-1].frame
