"""The `compare` command."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from agent.cli.formatting import EXIT_CODES, print_result
from agent.cli.options import AsJson, MatcherName
from agent.messages.decision import RecognitionResult
from crossvein import InputError, UnusableImage, compare, read_image
from crossvein.matchers.loader import load_matcher
from crossvein.matchers.spec import DEFAULT_MATCHER
from crossvein.preprocessing.finger import find_finger
from crossvein.recognition import create_template


class ComparisonResult(RecognitionResult):
    match: bool = False
    raw_score: float | None = None


def compare_images(
    reference_path: Annotated[Path, Argument(metavar="A")],
    probe_path: Annotated[Path, Argument(metavar="B")],
    matcher: MatcherName = None,
    explanation_path: Annotated[
        Path | None, Option("--explain", metavar="OUT.png", help="Draw why they match or do not.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether two images show the same finger."""
    started_at, matcher, paths = time.monotonic(), matcher or DEFAULT_MATCHER, (reference_path, probe_path)
    load_matcher(matcher).get_calibration()
    images = [read_image(path) for path in paths]
    if explanation_path and explanation_path.exists() and any(map(explanation_path.samefile, paths)):
        raise InputError(f"{explanation_path}: the explanation would overwrite the image")
    fingers, unusable_path = [], None
    for path, image in zip(paths, images, strict=True):
        try:
            fingers.append(find_finger(image))
        except UnusableImage as error:
            result, unusable_path = ComparisonResult.create_retry(error.reason, matcher), str(path)
            break
    else:
        comparison = compare(*(create_template(finger, matcher) for finger in fingers))
        outcome = "match" if comparison else "no_match"
        result = ComparisonResult.model_validate(
            asdict(comparison) | {"outcome": outcome, "match": comparison.match}
        )
        if explanation_path:
            from crossvein.explanation import draw_explanation

            draw_explanation(fingers[0], fingers[1], load_matcher(matcher)).save(explanation_path, "PNG")
    print_result(
        result.attach_source(unusable_path, started_at).model_copy(update={"mode": "compare"}), as_json
    )
    raise typer.Exit(EXIT_CODES[result.outcome])
