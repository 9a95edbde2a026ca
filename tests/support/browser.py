"""Checks of a page in Chromium."""

import contextlib
import os
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.environment import ROOT, require_available

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1200, "height": 760}
_LIST_VIOLATIONS = """axe.run({resultTypes: ["violations"]}).then(({violations}) =>
    violations.flatMap((rule) => rule.nodes.map((node) => `${rule.id}: ${node.html}`)))"""


@contextlib.contextmanager
def open_page(browser):
    """Yield a tab, and a list that collects script errors, native dialogs and requests to other hosts."""
    problems, allowed_hosts = [], ("127.0.0.1", "scanner.test", None)
    options = {"viewport": DESKTOP, "locale": "en-GB", "timezone_id": "UTC", "ignore_https_errors": True}
    with browser.new_context(**options) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: problems.append(error.error.stack))
        context.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        context.on(
            "request", lambda item: urlsplit(item.url).hostname in allowed_hosts or problems.append(item)
        )
        yield context.new_page(), problems


@cache
def _read_axe_source():
    path = ROOT / "build" / "node_modules" / "axe-core" / "axe.min.js"
    require_available(path.exists(), "axe-core, which `make test` installs with npm")
    return path.read_text()


def check_view(page, name):
    """Assert that axe-core finds no violation at the current width, and that nothing overflows on a phone.

    If CROSSVEIN_SCREENSHOTS names a directory, axe-core runs at both widths, and screenshots are saved there.
    """
    initial_size, directory = page.viewport_size, os.environ.get("CROSSVEIN_SCREENSHOTS")
    if not page.evaluate("'axe' in window"):
        page.evaluate(_read_axe_source())
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        if directory:
            page.screenshot(path=Path(directory, f"{name}-{size['width']}.png"))
        if directory or size == initial_size:
            assert page.evaluate(_LIST_VIOLATIONS) == []
    page.set_viewport_size(initial_size)


def press_tab_until(page, locator, max_presses=30):
    """Move the focus to `locator` with the Tab key alone, and return the number of presses."""
    locator.wait_for()
    for press_count in range(max_presses + 1):
        if locator.evaluate("element => element === document.activeElement"):
            return press_count
        page.keyboard.press("Tab")
    raise AssertionError(f"{locator} was not reached within {max_presses} presses of Tab")


def activate_by_keyboard(page, locator):
    press_tab_until(page, locator)
    page.keyboard.press("Enter")


def submit_by_keyboard(page, *values):
    """Type each of `values` into consecutive fields, starting at the focus, and press Enter."""
    for index, value in enumerate(values, 1):
        page.keyboard.insert_text(value)
        page.keyboard.press("Enter" if index == len(values) else "Tab")
