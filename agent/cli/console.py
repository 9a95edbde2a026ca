"""Console output, exit statuses and error handling, shared by both commands."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Coroutine
from enum import IntEnum

import typer
from rich.console import Console
from rich.text import Text
from typer.core import TyperGroup

from crossvein.errors import InputError, UnusableImage

stdout_console = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)
_SYSLOG_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.DEBUG: 7}


class ExitCode(IntEnum):
    DONE = 0
    NO_MATCH = 1
    BAD_INPUT = 2
    NO_USABLE_FINGER = 3


def escape_text(value: object, style: str = "") -> Text:
    """Return `value` as text with control characters escaped, so that it cannot control the terminal."""
    return Text("".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value)), style)


def print_diagnostic(message: object) -> None:
    """Print `message`, escaped, to standard error."""
    print(escape_text(message).plain, file=sys.stderr, flush=True)


class _DiagnosticHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"<{_SYSLOG_PRIORITIES.get(record.levelno, 6)}>" if _is_stderr_the_journal() else ""
        print_diagnostic(prefix + record.getMessage())


def _is_stderr_the_journal() -> bool:
    # A child of a service inherits the variable, even if its standard error goes elsewhere.
    if not (journal_stream := os.environ.get("JOURNAL_STREAM")):
        return False
    stderr_status = os.fstat(2)
    return journal_stream == f"{stderr_status.st_dev}:{stderr_status.st_ino}"


_LOG_HANDLER = _DiagnosticHandler()


def create_app(summary: str, group_class: type[TyperGroup] = TyperGroup) -> typer.Typer:
    # Typer's own tracebacks can show local variables, such as keys.
    return typer.Typer(
        cls=group_class,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )


def run_until_signal[T](job: Coroutine[None, None, T], signal_exit_code: int = ExitCode.BAD_INPUT) -> T:
    """Run `job`. SIGINT, SIGTERM and SIGHUP cancel it, which turns off the lights, and exit."""
    # Imported here, because asyncio is a large part of the start-up time of `--help`.
    import asyncio
    import signal

    from agent.tasks import unwrap_exception_group

    async def supervise_job() -> T:
        task, loop = asyncio.create_task(job), asyncio.get_running_loop()
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(signal_number, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return asyncio.run(supervise_job())
    except asyncio.CancelledError:
        raise typer.Exit(signal_exit_code) from None
    except ExceptionGroup as group:
        raise unwrap_exception_group(group) from None


def run_app(app: typer.Typer) -> None:
    """Run `app`, and map its exceptions to messages and exit statuses."""
    # A BLAS thread pool and the search for pydantic plug-ins only delay start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Imports create many objects and little garbage, and the final collection would traverse them all.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for package in ("agent", "crossvein", "device_drivers", "harness"):
        logging.getLogger(package).addHandler(_LOG_HANDLER)
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        app()
    except InputError as error:
        print_diagnostic(f"error: {error}")
    except OSError as error:
        print_diagnostic(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except UnusableImage as error:
        print_diagnostic(f"retry: {error}")
        sys.exit(ExitCode.NO_USABLE_FINGER)
    except Exception:
        # Python's own exit status for an exception is 1, which here means "no match".
        sys.excepthook(*sys.exc_info())
    sys.exit(ExitCode.BAD_INPUT)
