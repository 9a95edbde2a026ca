"""One line of `crossvein doctor`. The field names are those of its JSON output."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    check: str
    result: Literal["ok", "warning", "problem"]
    message: str


def create_result(check: str, passed: bool, observation: str, remedy: str) -> CheckResult:
    """Return `ok` with `observation` if `passed`, else `problem` with `remedy` appended."""
    if passed:
        return CheckResult(check, "ok", observation)
    return CheckResult(check, "problem", f"{observation}: {remedy}")
