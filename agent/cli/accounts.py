"""The `accounts` commands."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from agent.cli.console import create_app, escape_text, print_diagnostic, stdout_console
from agent.cli.options import AsJson, ConfigFile, DataDirectory
from agent.config import load_config
from agent.gallery.gallery import Gallery
from agent.messages.audit import AuditEntry
from agent.web.accounts import MAX_PASSWORD_LENGTH, AccountStore, Role

app = create_app("Manage who can sign in to this scanner's page.")

AccountName = Annotated[str, typer.Argument(help="The account's name.")]
_ACTOR = "command"


@app.command("list")
def list_accounts(
    data_directory: DataDirectory = None, config_file: ConfigFile = None, as_json: AsJson = False
) -> None:
    """List the accounts and their roles."""
    accounts = _open_store(config_file, data_directory).list_accounts()
    if as_json:
        for account in accounts:
            print(json.dumps({"name": account.name, "role": account.role}))
    elif accounts:
        table = Table("Account", "Role", box=None)
        for account in accounts:
            table.add_row(escape_text(account.name), account.role)
        stdout_console.print(table)
    else:
        print_diagnostic("There are no accounts. `crossvein accounts add NAME --role ROLE` adds one.")


@app.command("add")
def add_account(
    name: AccountName,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="What the account may do.")],
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Add an account. The password is prompted for, or read from standard input."""
    account = _open_store(config_file, data_directory).add_account(name, role, _read_password(), _ACTOR)
    print_diagnostic(f"Added {account.name} as {role}.")


@app.command("password")
def set_password(
    name: AccountName, data_directory: DataDirectory = None, config_file: ConfigFile = None
) -> None:
    """Set a new password, and end the account's sessions."""
    store = _open_store(config_file, data_directory)
    account = store.get_account(name)
    store.set_password(name, _read_password(), _ACTOR)
    print_diagnostic(f"Changed the password of {account.name}.")


@app.command("role")
def set_role(
    name: AccountName,
    role: Annotated[Role, typer.Argument(case_sensitive=False, help="What the account may do.")],
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Change an account's role."""
    _open_store(config_file, data_directory).set_role(name, role, _ACTOR)
    print_diagnostic(f"The role of {name} is now {role}.")


@app.command("remove")
def remove_account(
    name: AccountName, data_directory: DataDirectory = None, config_file: ConfigFile = None
) -> None:
    """Remove an account, and end its sessions."""
    _open_store(config_file, data_directory).remove_account(name, _ACTOR)
    print_diagnostic(f"Removed {name}.")


@app.command("sign-out")
def end_all_sessions(data_directory: DataDirectory = None, config_file: ConfigFile = None) -> None:
    """End every session, including those that were opened with the token."""
    session_count = _open_store(config_file, data_directory).end_all_sessions(_ACTOR)
    print_diagnostic(f"Sessions ended: {session_count}.")


def _open_store(config_file: Path | None, data_directory: Path | None) -> AccountStore:
    gallery = Gallery.from_config(load_config(config_file, data_directory))
    # Both fail for a directory that has no gallery, such as a mistyped one.
    audit_log, scanner_id = gallery.open_audit_log(), next(iter(gallery.list_own_names()), None)

    def append_entry(event: str, actor: str, outcome: str | None) -> None:
        audit_log.append_entries([AuditEntry(event=event, by=actor, outcome=outcome, scanner=scanner_id)])

    return AccountStore(gallery.directory, append_entry)


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("New password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline(MAX_PASSWORD_LENGTH + 2).rstrip("\r\n")
