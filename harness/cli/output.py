"""Console output that several commands share."""

import rich.table

from agent.cli.console import escape_text, stdout_console
from harness.report.tables import Table


def print_line(message: str) -> None:
    """Print `message` to standard output, with control characters escaped."""
    stdout_console.print(escape_text(message))


def print_table(table: Table) -> None:
    """Print `table` to standard output, with control characters escaped."""
    columns = (rich.table.Column(escape_text(title), overflow="fold") for title in table.header)
    console_table = rich.table.Table(*columns, title=escape_text(table.caption))
    for row in table.rows:
        console_table.add_row(*map(escape_text, row))
    stdout_console.print(console_table, soft_wrap=False)
