"""Renders an image that explains the result of one comparison."""

from PIL import Image, ImageDraw, ImageFont, ImageOps

from crossvein import drawing
from crossvein.calibration import threshold_for
from crossvein.matchers.base import Matcher
from crossvein.preprocessing.finger import Finger

_PANEL_WIDTH, _MAX_PANEL_HEIGHT, _MARGIN, _CAPTION_HEIGHT, _HEADING_HEIGHT = 520, 340, 20, 28, 56
_BACKGROUND_COLOUR, _TEXT_COLOUR = (22, 25, 31), (225, 228, 235)


def draw_panels(reference: Finger, probe: Finger, matcher: Matcher) -> list[tuple[str, Image.Image]]:
    """Return (title, RGB image) for both outlines and the panels of `matcher`. No image contains text."""
    panels = [("Reference", drawing.draw_outline(reference)), ("Probe", drawing.draw_outline(probe))]
    panels += matcher.draw_panels(reference, probe)
    return [(title, Image.fromarray(pixels).convert("RGB")) for title, pixels in panels]


def draw_explanation(
    reference: Finger, probe: Finger, matcher: Matcher, threshold: float | None = None
) -> Image.Image:
    """Draw both outlines and the panels of `matcher` under the decision at `threshold` (default: 1:1)."""
    resized_panels = [
        (title, ImageOps.contain(panel, (_PANEL_WIDTH, _MAX_PANEL_HEIGHT)))
        for title, panel in draw_panels(reference, probe, matcher)
    ]
    rows = [resized_panels[start : start + 2] for start in range(0, len(resized_panels), 2)]
    heights = [_CAPTION_HEIGHT + max(panel.height for _, panel in row) + _MARGIN for row in rows]

    size = (2 * _PANEL_WIDTH + 3 * _MARGIN, _HEADING_HEIGHT + sum(heights))
    canvas = Image.new("RGB", size, _BACKGROUND_COLOUR)
    context = ImageDraw.Draw(canvas)
    heading, colour = _format_heading(reference, probe, matcher, threshold or threshold_for(1))
    context.text((_MARGIN, 14), heading, colour, ImageFont.load_default(26))
    top = _HEADING_HEIGHT
    for row, height in zip(rows, heights, strict=True):
        for left, (title, panel) in zip((_MARGIN, _PANEL_WIDTH + 2 * _MARGIN), row, strict=False):
            context.text((left, top + 4), title, _TEXT_COLOUR, ImageFont.load_default(16))
            canvas.paste(panel, (left, top + _CAPTION_HEIGHT))
        top += height
    return canvas


def _format_heading(
    reference: Finger, probe: Finger, matcher: Matcher, threshold: float
) -> tuple[str, tuple[int, int, int]]:
    similarity = matcher.compute_similarities([matcher.describe(reference)], matcher.describe(probe))
    if not matcher.is_calibrated:
        return f"Raw score {matcher.compute_raw_score(similarity)[0]:.3f} ({matcher.name})", _TEXT_COLOUR
    score = matcher.get_calibration()(similarity)[0]
    decision, colour = ("Match", drawing.ALIKE) if score >= threshold else ("No match", drawing.UNLIKE)
    return f"{decision}: score {score:.2f}, threshold {threshold:.2f} ({matcher.name})", colour
