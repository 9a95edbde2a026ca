"""Options that the local commands share with `request`."""

from typing import Annotated

from typer import Option

AddFinger = Annotated[
    bool, Option("--add-finger", help="The person is enrolled, and the finger is a further one.")
]
OptionalFinger = Annotated[str | None, Option("--finger", metavar="NAME", help="Such as right-index.")]
ValidFrom = Annotated[str | None, Option("--from", metavar="DATE", help="The first day of access, or none.")]
ValidUntil = Annotated[str | None, Option("--until", metavar="DATE", help="The last day of access, or none.")]
KeepAudit = Annotated[bool, Option("--keep-audit", help="Leave the name in the audit log.")]
Distinct = Annotated[bool, Option("--distinct", help="They are two people: keep both unchanged.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check every row, and store nothing.")]
ScannerFilter = Annotated[str | None, Option("--scanner", metavar="ID", help="Only this scanner.")]
Since = Annotated[str | None, Option("--since", metavar="TIME", help="Such as 2027-01-31, or today.")]
Timezone = Annotated[
    str | None, Option("--timezone", metavar="ZONE", help="Such as Europe/Berlin; by default the scanner's.")
]
