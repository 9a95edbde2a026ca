"""Prints results and progress."""

from rich.text import Text

from agent.cli.console import ExitCode, escape_text, print_diagnostic, stdout_console
from agent.messages.decision import Decision, RecognitionResult
from agent.messages.requests import Progress

OUTCOME_STYLES = {
    "match": "bold green",
    "no_match": "bold red",
    "retry": "bold yellow",
    "fault": "bold magenta",
}
EXIT_CODES = {
    "match": ExitCode.DONE,
    "no_match": ExitCode.NO_MATCH,
    "fault": ExitCode.BAD_INPUT,
    "retry": ExitCode.NO_USABLE_FINGER,
}


def print_progress(progress: Progress) -> None:
    print_diagnostic(f"{progress.captured + 1} of {progress.required}: {progress.advice}")


def print_result(result: RecognitionResult, as_json: bool = False) -> None:
    if as_json:
        print(result.model_dump_json(), flush=True)
        return
    parts = [Text(result.time[11:19], "dim")] if isinstance(result, Decision) else []
    parts.append(Text(f"{result.outcome.replace('_', ' ').upper():8}", OUTCOME_STYLES[result.outcome]))
    if result.person:
        parts.append(escape_text(result.person, "bold") + escape_text(f" ({result.finger})"))
    if result.score is not None:
        parts.append(Text(f"score {result.score:.1f}, threshold {result.threshold:.1f}"))
    if result.message:
        parts.append(escape_text(result.message))
    if result.source:
        parts.append(escape_text(f"[{result.source}]", "dim"))
    stdout_console.print(Text("  ").join(parts))
