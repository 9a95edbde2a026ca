"""Domain randomisation: the distribution of scanners on which the bundled models are trained."""

import numpy as np

from sim.noise import Rng, sample_log_uniform
from sim.scanner import Guide, Housing, Lighting, Optics, Part, Scanner, Sensor

_OPEN_HOUSING_PROBABILITY = 0.2
_NEAR_CAMERA_PROBABILITY = 0.2
_FINGER_WIDTH_MM = 17.5


def sample_scanner(
    rng: Rng,
    finger_px: float | None = None,
    max_fingers: int = 3,
    *,
    open_housing: bool | None = None,
    near_camera: bool | None = None,
) -> Scanner:
    """Sample a scanner that images an average finger `finger_px` wide (default: 100 to 300 pixels).

    `open_housing` and `near_camera` (25 to 50 mm) force or exclude those kinds; None leaves them random.
    The window is clean: `sim.fixed_pattern.sample_fixed_pattern` gives a value for `fixed_pattern`.
    """
    if open_housing is None:
        open_housing = rng.random() < _OPEN_HOUSING_PROBABILITY
    if near_camera is None:
        near_camera = rng.random() < (0.7 if open_housing else _NEAR_CAMERA_PROBABILITY)
    pixels_per_mm = (finger_px or sample_log_uniform(rng, 100, 300)) / _FINGER_WIDTH_MM
    if open_housing:
        return _sample_open_scanner(rng, pixels_per_mm, max_fingers, near_camera)
    fingers = min(int(rng.choice([1, 2, 3], p=[0.76, 0.1, 0.14])), max_fingers)
    along_mm = sample_log_uniform(rng, 26, 65 if near_camera else 95)
    shows_hand = fingers == 3 and not near_camera and rng.random() < 0.6
    across_mm = rng.uniform(55, 85) if shows_hand else 19 + sample_log_uniform(rng, 1.5, 40)
    if near_camera:
        across_mm = min(across_mm + 1, 45)
    optics = _sample_optics(rng, along_mm, across_mm, pixels_per_mm, near_camera)
    return Scanner(
        description="Randomised",
        optics=optics,
        light=_sample_lighting(rng, along_mm),
        sensor=_sample_sensor(rng),
        housing=_sample_housing(rng, along_mm, across_mm),
        guide=_sample_guide(rng, optics, across_mm, fingers),
    )


def _sample_open_scanner(rng: Rng, pixels_per_mm: float, max_fingers: int, near_camera: bool) -> Scanner:
    """Sample a scanner that sees the room and its own LEDs, and whose finger is often darker than both."""
    fingers = min(int(rng.choice([1, 2, 3], p=[0.35, 0.45, 0.2])), max_fingers)
    along_mm, across_mm = rng.uniform(42, 70), rng.uniform(28, 46)
    optics = _sample_optics(rng, along_mm, across_mm, pixels_per_mm, near_camera)
    lighting = _sample_lighting(rng, along_mm * rng.uniform(0.7, 1))
    guide = _sample_guide(rng, optics, min(across_mm, 30), fingers)
    room, has_aperture = sample_log_uniform(rng, 0.04, 1.5), rng.random() < 0.75
    housing = Housing(
        background=room * sample_log_uniform(rng, 0.05, 1),
        room=room,
        ceiling_lamps=int(rng.integers(4)),
        window=(rng.uniform(0.75, 1), rng.uniform(0.85, 1)) if has_aperture else (1, 1),
        window_roundness=rng.uniform(0.3, 1) if has_aperture else 0,
        window_softness=sample_log_uniform(rng, 0.03, 0.3),
        dust=int(_sample_optional(rng, 0.3, 1, 15)),
        seed=int(rng.integers(1 << 32)),
        parts=tuple(_sample_visible_leds(rng, optics, along_mm, across_mm)),
    )
    return Scanner(
        description="Randomised, with an open housing",
        optics=optics.model_copy(update={"vignette": sample_log_uniform(rng, 0.3, 2.2)}),
        light=lighting.model_copy(
            update={"rim_glow": lighting.rim_glow * rng.uniform(0.1, 1), "vein_contrast": rng.uniform(0.5, 1)}
        ),
        sensor=_sample_sensor(rng).model_copy(update={"auto_exposure": sample_log_uniform(rng, 0.15, 0.55)}),
        housing=housing,
        guide=guide.model_copy(update={"neighbour_brightness": sample_log_uniform(rng, 0.6, 5)}),
    )


def _sample_visible_leds(rng: Rng, optics: Optics, along_mm: float, across_mm: float) -> list[Part]:
    """Return a row of LEDs beside one edge of the finger, often on a mounting bar; sometimes none."""
    if rng.random() < 0.15:
        return []
    # Housing coordinates are undistorted, so barrel distortion enlarges the frame that they refer to.
    corner_squared = along_mm**2 + across_mm**2
    length_mm, width_mm = (
        side * (1 + optics.barrel * side**2 / corner_squared) for side in (along_mm, across_mm)
    )
    # The first neighbouring finger is on side -1.
    side, offset_mm = rng.choice([-1, 1], p=[0.2, 0.8]), rng.uniform(8.5, 14)
    diameter_mm, spacing_mm = rng.uniform(1.5, 5), rng.uniform(6, 16)
    glare, glare_mm = sample_log_uniform(rng, 0.5, 12), sample_log_uniform(rng, 1.5, 6)
    led_count, centre_mm = int(rng.integers(1, 6)), rng.normal(0, 4)
    position = 0.5 + side * offset_mm / width_mm
    bar = Part(
        at=(0.5, position + side * 0.2),
        size=(2, rng.uniform(0.4, 0.8)),
        brightness=sample_log_uniform(rng, 0.02, 1.5),
        softness=0.02,
    )
    leds = [
        Part(
            shape="disc",
            at=(0.5 + (centre_mm + (index - (led_count - 1) / 2) * spacing_mm) / length_mm, position),
            size=(diameter_mm / length_mm, diameter_mm / width_mm),
            brightness=sample_log_uniform(rng, 4, 30),
            softness=0.015,
            glare=glare * rng.uniform(0.5, 1.5),
            glare_mm=glare_mm,
        )
        for index in range(led_count)
    ]
    return [bar, *leds] if rng.random() < 0.5 else leds


def _sample_guide(rng: Rng, optics: Optics, across_mm: float, fingers: int) -> Guide:
    pose_scale = sample_log_uniform(rng, 0.5, 2)
    guide = {
        "along_mm": 2.2 * pose_scale,
        "across_mm": min(0.9 + 0.1 * (across_mm - 21), 1.5 if fingers > 1 else 4) * rng.uniform(0.5, 1.3),
        "height_mm": 0.012 * max(optics.distance_mm, 60) * min(pose_scale, 1.5),
        "tilt_deg": 2.8 * pose_scale,
        "pitch_deg": 2.2 * pose_scale,
        "roll_deg": 10 * pose_scale,
        "bend_deg": 5 * pose_scale,
        "pressure": rng.uniform(0, 0.45),
        "fingers": fingers,
        "finger_gap_mm": sample_log_uniform(rng, 0.3, 9),
    }
    return Guide.model_validate(guide)


def _sample_optional(rng: Rng, probability: float, low: float, high: float, default: float = 0) -> float:
    return rng.uniform(low, high) if rng.random() < probability else default


def _sample_optics(
    rng: Rng, along_mm: float, across_mm: float, pixels_per_mm: float, near_camera: bool
) -> Optics:
    if near_camera:
        distance_mm = sample_log_uniform(rng, max(25, 0.45 * along_mm), 50)
        # Between a rectilinear lens and an equidistant fisheye with this field of view.
        half_angle = min(float(np.hypot(along_mm, across_mm)) / 2 / distance_mm, 1.05)
        barrel = rng.uniform(0, 1) * (float(np.tan(half_angle)) / half_angle - 1)
    else:
        distance_mm = sample_log_uniform(rng, max(50, 0.9 * along_mm), 220)
        barrel = _sample_optional(rng, 0.4, -0.02, 0.18)
    tip = str(rng.choice(["left", "right", "up", "down"]))
    pixels = [max(round(side * pixels_per_mm), 32) for side in (along_mm, across_mm)]
    return Optics.model_validate(
        {
            "pixels": pixels if tip in ("left", "right") else pixels[::-1],
            "field_mm": along_mm,
            "centre_mm": rng.uniform(24, 46) if along_mm < 75 else rng.uniform(28, 40),
            "tip": tip,
            "pixel_aspect": _sample_optional(rng, 0.25, 0.92, 1.09, default=1),
            "distance_mm": distance_mm,
            "barrel": barrel,
            "blur_mm": sample_log_uniform(rng, 0.04, 0.3),
            "vignette": sample_log_uniform(rng, 0.05, 1.3),
        }
    )


def _sample_lighting(rng: Rng, along_mm: float) -> Lighting:
    position = str(rng.choice(["top", "side", "bottom"], p=[0.52, 0.38, 0.1]))
    channel_count, span_mm = int(rng.integers(3, 10)), along_mm * rng.uniform(0.8, 1.5)
    return Lighting.model_validate(
        {
            "position": position,
            "kind": "laser" if rng.random() < 0.2 else "led",
            "levels": np.clip(0.5 * np.exp(rng.normal(0, rng.uniform(0, 0.3), channel_count)), 0, 1).tolist(),
            "span_mm": span_mm,
            "spread_mm": max(span_mm / channel_count * rng.uniform(0.55, 1.1), rng.uniform(5, 12)),
            "imbalance": rng.normal(0, 0.1 if position == "top" else 0.22),
            "rim_glow": sample_log_uniform(rng, 0.03, 2.5)
            if position == "top"
            else sample_log_uniform(rng, 0.1, 6),
            "surface_share": rng.uniform(0.1, 0.4)
            if position == "bottom"
            else sample_log_uniform(rng, 0.01, 0.3),
            "evened": _sample_optional(rng, 0.4, 0.3, 1),
        }
    )


def _sample_sensor(rng: Rng) -> Sensor:
    return Sensor(
        exposure_ms=sample_log_uniform(rng, 5, 15),
        auto_exposure=rng.uniform(0.17, 0.72) if rng.random() < 0.8 else None,
        shot_noise=sample_log_uniform(rng, 0.004, 0.035),
        read_noise=sample_log_uniform(rng, 0.0005, 0.005),
        grain_px=_sample_optional(rng, 0.6, 0.4, 1.1),
        gamma=_sample_optional(rng, 0.6, 0.9, 2.0, default=1),
        black=rng.uniform(-0.05, 0.07),
        clip=_sample_optional(rng, 0.2, 0.6, 0.95, default=1),
        sharpen=_sample_optional(rng, 0.3, 0.2, 1.2),
        colour=rng.random() < 0.15,
        jpeg_quality=int(rng.integers(50, 95)) if rng.random() < 0.25 else None,
    )


def _sample_housing(rng: Rng, along_mm: float, across_mm: float) -> Housing:
    # Black, dim, as bright as the finger, or direct light.
    background_ranges = [(0.001, 0.04), (0.04, 0.5), (0.5, 1.6), (3, 30)]
    background = sample_log_uniform(rng, *background_ranges[rng.choice(4, p=[0.36, 0.38, 0.1, 0.16])])
    has_border = rng.random() < 0.25
    window = (rng.uniform(max(0.6, 25 / along_mm), 1), rng.uniform(max(0.45, 20.4 / across_mm), 1))
    parts = []
    for _ in range(0 if rng.random() < 0.15 else rng.integers(1, 8)):
        parts += _sample_parts(rng, clearance=9 / across_mm)
    return Housing(
        background=background,
        texture=sample_log_uniform(rng, 0.03, 0.6),
        window=window if has_border else (1, 1),
        dust=int(_sample_optional(rng, 0.4, 1, 25)),
        seed=int(rng.integers(1 << 32)),
        parts=tuple(parts),
    )


def _sample_parts(rng: Rng, clearance: float) -> list[Part]:
    """Return one part or a mirrored pair. `clearance` is the finger's half width as a frame fraction."""
    lateral_position = 0.5 + rng.choice([-1, 1]) * rng.uniform(clearance + 0.01, 0.53)
    brightness, softness = sample_log_uniform(rng, 0.01, 12), sample_log_uniform(rng, 0.004, 0.05)
    kind = str(rng.choice(["rail", "wall", "rest", "spot", "end"], p=[0.3, 0.2, 0.2, 0.22, 0.08]))
    length = rng.uniform(0.5, 2.5)
    at, size = {
        "rail": ((rng.uniform(0.3, 0.7), lateral_position), (length, sample_log_uniform(rng, 0.006, 0.08))),
        "wall": (
            (rng.uniform(0.3, 0.7), float(lateral_position > 0.5)),
            (length, 2 * abs(abs(lateral_position - 0.5) - 0.5) + 0.03),
        ),
        "rest": (
            (rng.uniform(0, 1), rng.uniform(0.2, 0.8)),
            (sample_log_uniform(rng, 0.02, 0.35), rng.uniform(0.4, 2)),
        ),
        "spot": (
            (rng.uniform(0, 1), lateral_position),
            (sample_log_uniform(rng, 0.02, 0.3), sample_log_uniform(rng, 0.02, 0.2)),
        ),
        "end": ((float(rng.integers(2)), 0.5), (rng.uniform(0.02, 0.25), rng.uniform(0.6, 2))),
    }[kind]
    part = Part(
        shape="disc" if kind == "spot" else "box",
        at=at,
        size=size,
        brightness=sample_log_uniform(rng, 0.005, 2) if kind == "end" else brightness,
        softness=softness,
        slant=_sample_optional(rng, 0.4, -0.05, 0.05),
        in_front=bool(kind == "end"),
    )
    mirrored_part = part.model_copy(
        update={"at": (at[0], 1 - at[1]), "brightness": brightness * rng.uniform(0.3, 1.5)}
    )
    return [part, mirrored_part] if kind in ("rail", "wall") and rng.random() < 0.6 else [part]
