"""The `demo` command."""

import sys
from functools import partial
from typing import Annotated

from typer import Option

from agent.cli.console import ExitCode, print_diagnostic, run_until_signal
from agent.cli.formatting import print_result
from agent.cli.options import AsJson, MatcherName
from agent.demo import run_demo

_NON_INTERACTIVE_DURATION_S = 20


def start_demo(
    duration_s: Annotated[
        float | None,
        Option(
            "--seconds", min=0, max=1e6, metavar="N", help="By default until Ctrl-C, or 20 off a terminal."
        ),
    ] = None,
    scanner: Annotated[
        str, Option(metavar="NAME", help="The scanner at the door: a name or a file.")
    ] = "plus-fr",
    enroll_on: Annotated[str | None, Option(metavar="NAME", help="The scanner that enrols.")] = None,
    matcher: MatcherName = None,
    as_json: AsJson = False,
) -> None:
    """Enrol synthetic people on one simulated scanner and recognise them on another."""
    if duration_s is None and not sys.stdout.isatty():
        duration_s = _NON_INTERACTIVE_DURATION_S
    enroll_on = enroll_on or ("plus-led" if scanner.lower() == "utfv" else "utfv")
    on_decision = partial(print_result, as_json=as_json)
    run_until_signal(
        run_demo(enroll_on, scanner, matcher, duration_s, print_diagnostic, on_decision), ExitCode.DONE
    )
