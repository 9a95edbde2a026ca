"""Progress bars on standard error, which are shown only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console

if TYPE_CHECKING:
    from agent.gallery.cache import GalleryCache


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes the steps done and their total. The bar appears at its first call."""
    from rich.progress import Progress

    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = progress.add_task(description, total=None)

    def update_bar(done: int, total: int) -> None:
        progress.start()
        progress.update(task, completed=done, total=total)

    try:
        yield update_bar
    finally:
        if progress.live.is_started:
            progress.stop()


def load_templates(cache: GalleryCache) -> None:
    """Load all templates, with a progress bar if any must be rebuilt."""
    with show_progress("Rebuilding templates") as update_bar:
        capture_count = len(cache.gallery.load_catalog().captures)
        cache.load_all(lambda pending_count: update_bar(capture_count - pending_count, capture_count))
