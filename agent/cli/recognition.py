"""The commands that compare image files with the gallery."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from agent.access.authenticator import Authenticator
from agent.cli.console import ExitCode, print_diagnostic
from agent.cli.formatting import EXIT_CODES, print_result
from agent.cli.options import AsJson, ConfigFile, DataDirectory, MatcherName, PersonName, ProfileFile
from agent.cli.progress import load_templates
from agent.config import Config, load_config
from agent.gallery.cache import GalleryCache
from agent.gallery.gallery import Gallery
from agent.messages.decision import RecognitionResult
from crossvein import InputError, read_image


def verify_image(
    person: PersonName,
    image: Path,
    matcher: MatcherName = None,
    profile: ProfileFile = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say whether an image shows one of this person's enrolled fingers."""
    _authenticate_files(load_config(config_file, data_directory, matcher, profile), [image], person, as_json)


def identify_images(
    images: Annotated[list[Path], Argument(metavar="IMAGE...")],
    matcher: MatcherName = None,
    profile: ProfileFile = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say whose finger each image shows."""
    _authenticate_files(load_config(config_file, data_directory, matcher, profile), images, None, as_json)


def _authenticate_files(config: Config, paths: list[Path], claimed_person: str | None, as_json: bool) -> None:
    cache = GalleryCache(Gallery.from_config(config), config.recognition.matcher)
    authenticator = Authenticator(config, is_live=config.camera is not None)
    mode, exit_code = "identify" if claimed_person is None else "verify", ExitCode.DONE
    for path in paths:
        started_at = time.monotonic()
        try:
            image = read_image(path)
        except InputError as error:
            print_diagnostic(f"error: {error}")
            result = RecognitionResult.create_fault("unreadable_image", error, cache.matcher)
        else:
            _refresh_cache(cache, claimed_person)
            result = authenticator.authenticate_image(cache, image, claimed_person)
        if as_json or result.outcome != "fault":
            print_result(
                result.attach_source(str(path), started_at).model_copy(update={"mode": mode}), as_json
            )
        exit_code = max(exit_code, EXIT_CODES[result.outcome])
    raise typer.Exit(exit_code)


def _refresh_cache(cache: GalleryCache, claimed_person: str | None) -> None:
    if not cache.gallery.exists():
        return
    cache.gallery.load_catalog()
    # A verification loads only the templates of its person.
    if claimed_person is None and cache.pending_count:
        load_templates(cache)
