"""The origin of a frame. It is separate from `interfaces`, so that payload models load without numpy."""

from typing import Literal

Origin = Literal["live", "replay", "simulated"]
