"""The schema of a scanner file. docs/simulator.md explains each key."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from crossvein.errors import InputError
from crossvein.settings import Settings, read_settings

Fraction = Annotated[float, Field(ge=0, le=1)]
Contrast = Annotated[float, Field(ge=0, le=0.5)]
PixelCount = Annotated[int, Field(ge=32, le=4096)]

NAMED_SCANNERS = (
    "utfv",
    "zkteco",
    "idiap",
    "ntnu",
    "pfv-l",
    "pfv-c",
    "plus-laser",
    "plus-led",
    "plus-fr",
    "open-wide",
)


class Optics(Settings):
    pixels: tuple[PixelCount, PixelCount] = (320, 240)
    field_mm: float = Field(default=60, ge=10, le=300)
    centre_mm: float = Field(default=38, ge=0, le=80)
    tip: Literal["left", "right", "up", "down"] = "right"
    mirrored: bool = False
    pixel_aspect: float = Field(default=1, ge=0.5, le=2)
    distance_mm: float = Field(default=100, ge=20, le=1000)
    barrel: float = Field(default=0, ge=-0.1, le=1)
    blur_mm: float = Field(default=0.1, ge=0, le=2)
    vignette: float = Field(default=0.2, ge=0, le=3)


class Lighting(Settings):
    position: Literal["top", "side", "bottom"] = "top"
    kind: Literal["led", "laser"] = "led"
    levels: tuple[Fraction, ...] = Field(default=(0.5,) * 6, min_length=1, max_length=32)
    span_mm: float = Field(default=60, ge=0, le=200)
    spread_mm: float = Field(default=9, ge=2, le=100)
    imbalance: float = Field(default=0, ge=-1, le=1)
    rim_glow: float = Field(default=0.3, ge=0, le=20)
    surface_share: Fraction = 0.05
    evened: Fraction = 0
    vein_contrast: float = Field(default=1, ge=0, le=3)


class Sensor(Settings):
    exposure_ms: float = Field(default=10, gt=0, le=1000)
    gain: float = Field(default=1, gt=0, le=64)
    auto_exposure: float | None = Field(default=None, gt=0, le=2)
    shot_noise: float = Field(default=0.008, ge=0, le=0.5)
    read_noise: float = Field(default=0.002, ge=0, le=0.5)
    grain_px: float = Field(default=0, ge=0, le=4)
    gamma: float = Field(default=1, ge=0.3, le=3)
    black: float = Field(default=0.01, ge=-0.2, le=0.5)
    clip: float = Field(default=1, ge=0.3, le=1)
    sharpen: float = Field(default=0, ge=0, le=4)
    bits: Literal[8, 10, 12, 16] = 8
    colour: bool = False
    jpeg_quality: int | None = Field(default=None, ge=5, le=100)


class Part(Settings):
    """A housing component. `at` and `size` are fractions of the frame: along the finger, then across it."""

    shape: Literal["box", "disc"] = "box"
    at: tuple[float, float]
    size: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]]
    brightness: float = Field(ge=0, le=100)
    softness: float = Field(default=0.005, gt=0, le=1)
    slant: float = Field(default=0, ge=-2, le=2)
    in_front: bool = False
    glare: float = Field(default=0, ge=0, le=20)
    glare_mm: float = Field(default=2.5, ge=0.2, le=30)


class Housing(Settings):
    background: float = Field(default=0.03, ge=0, le=100)
    texture: float = Field(default=0.2, ge=0, le=2)
    window: tuple[Fraction, Fraction] = (1, 1)
    window_roundness: Fraction = 0
    window_softness: float = Field(default=0.012, gt=0, le=1)
    room: float = Field(default=0, ge=0, le=100)
    ceiling_lamps: int = Field(default=0, ge=0, le=20)
    dust: int = Field(default=0, ge=0, le=200)
    seed: int = Field(default=0, ge=0)
    parts: tuple[Part, ...] = Field(default=(), max_length=100)


class FixedPattern(Settings):
    """Gain variation that is the same in every frame. The default is a clean window and a uniform sensor."""

    mottle: Contrast = 0
    mottle_grain_mm: float = Field(default=2, ge=0.1, le=30)
    diffuser: Contrast = 0
    smears: int = Field(default=0, ge=0, le=50)
    droplets: int = Field(default=0, ge=0, le=200)
    dirt_density: Fraction = 0.1
    pixel_noise: Contrast = 0
    banding: Contrast = 0
    banding_period_mm: float = Field(default=3, ge=0.1, le=100)
    banding_axis: Literal["rows", "columns"] = "rows"
    seed: int = Field(default=0, ge=0)


class Guide(Settings):
    """Standard deviations of the pose parameters, and the arrangement of neighbouring fingers."""

    along_mm: float = Field(default=2, ge=0, le=20)
    across_mm: float = Field(default=0.8, ge=0, le=20)
    height_mm: float = Field(default=1, ge=0, le=20)
    tilt_deg: float = Field(default=2, ge=0, le=30)
    pitch_deg: float = Field(default=2, ge=0, le=15)
    roll_deg: float = Field(default=8, ge=0, le=60)
    bend_deg: float = Field(default=4, ge=0, le=20)
    pressure: Fraction = 0.2
    fingers: Literal[1, 2, 3] = 1
    finger_gap_mm: float = Field(default=4, ge=0, le=30)
    neighbour_brightness: float = Field(default=1, ge=0, le=20)


class Scanner(Settings):
    description: str = ""
    optics: Optics = Optics()
    light: Lighting = Lighting()
    sensor: Sensor = Sensor()
    housing: Housing = Housing()
    fixed_pattern: FixedPattern = FixedPattern()
    guide: Guide = Guide()


def load_scanner(name: str) -> Scanner:
    """Load `name`: one of `NAMED_SCANNERS`, or a scanner file's path. Raise `InputError` if invalid."""
    if name.lower() in NAMED_SCANNERS:
        return read_settings(Scanner, Path(__file__).parent / "scanners" / f"{name.lower()}.toml")
    if not Path(name).is_file():
        raise InputError(
            f"unknown scanner {name!r}: give a scanner file or one of {', '.join(NAMED_SCANNERS)}"
        )
    return read_settings(Scanner, Path(name))
