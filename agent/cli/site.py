"""The `site` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent.cli.console import create_app, run_until_signal
from agent.cli.local_operations import publish_changes, synchronise_site
from agent.cli.operation_output import print_json_list, print_line, print_members, print_notes
from agent.cli.options import AsJson, BrokerUrl, ConfigFile, DataDirectory, OperatorKeyFile
from agent.config import Config, load_config
from agent.gallery.conflicts import list_conflicts
from agent.gallery.gallery import Gallery
from agent.gallery.members import list_members
from agent.gallery.site_settings import create_legacy_marker
from agent.messages.people import MemberStatus
from agent.site import membership
from agent.site.membership import Membership, load_operator_config, read_key_file, resolve_broker
from agent.site.operator import OperatorKey
from agent.storage.atomic_file import write_atomic
from crossvein.errors import InputError

app = create_app("Share one gallery between scanners.")
ScannerName = Annotated[str, Argument(metavar="ID", help="The scanner's id.")]


@app.command("create")
def create_site(
    key_file: Annotated[Path, Argument(metavar="KEY", help="The file to write.")], broker: BrokerUrl = None
) -> None:
    """Create a site and its operator's key. Do this on your own computer, not on a scanner."""
    if key_file.exists():
        raise InputError(f"{key_file}: exists already")
    OperatorKey.create_site(_normalize_broker(broker)).write_file(key_file)
    print_line(
        f"Wrote {key_file}. Keep it safe, and off the scanners."
        f" Next: crossvein site invite ID --key {key_file}"
    )


@app.command("invite")
def invite_scanner(
    name: ScannerName,
    key_file: OperatorKeyFile,
    path: Annotated[Path | None, Option("--out", metavar="FILE", help="By default ID.invitation.")] = None,
) -> None:
    """Write the file with which one scanner joins."""
    Config().apply_overrides(id=name)
    operator_key, path = OperatorKey.read_file(key_file).add_scanner(name), path or Path(f"{name}.invitation")
    if path.exists():
        raise InputError(f"{path}: exists already")
    operator_key.write_file(key_file)
    write_atomic(path, operator_key.create_invitation(name).model_dump_json(indent=1).encode())
    print_line(f"Wrote {path}, a secret. On the scanner, run: crossvein site join {path.name}")


@app.command("join")
def join_site(
    path: Annotated[Path, Argument(metavar="INVITATION")],
    broker: BrokerUrl = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Join a site. The people, schedules and audit entries here are shared with it."""
    config, invitation = (
        load_config(config_file, data_directory),
        read_key_file(Membership, path, "an invitation"),
    )
    invitation = invitation.model_copy(update={"broker": _normalize_broker(broker) or invitation.broker})
    print_notes(membership.join_site(config.data, invitation, config.id))
    print_line(f"Joined as {invitation.name}. Delete {path}, and start or restart the agent.")


@app.command("exclude")
def exclude_scanner(
    name: ScannerName, key_file: OperatorKeyFile, broker: BrokerUrl = None, config_file: ConfigFile = None
) -> None:
    """Revoke a lost or stolen scanner, by giving all others a new key."""
    from agent.mqtt.connection import BrokerConnector
    from agent.site.retained_store import announce_key

    operator_key = OperatorKey.read_file(key_file).revoke_scanner(name)
    connector = BrokerConnector(load_operator_config(config_file, broker, operator_key.broker).mqtt)
    operator_key.write_file(key_file)
    try:
        run_until_signal(announce_key(connector, operator_key))
    except InputError as error:
        raise InputError(f"the new key was not announced ({error}); run this command again") from None
    print_line(f"{name} is excluded. Revoke its password at the broker, and check `crossvein people list`.")


@app.command("sync")
def synchronise_once(
    broker: BrokerUrl = None, data_directory: DataDirectory = None, config_file: ConfigFile = None
) -> None:
    """Exchange all changes with the site once. A running agent does this by itself."""
    config = load_config(config_file, data_directory)
    synchronise_site(config, gallery := Gallery.from_config(config), broker)
    conflict_count = len(list_conflicts(gallery.catalog))
    suffix = (
        f" Unresolved conflicts: {conflict_count}; see `crossvein people conflicts`."
        if conflict_count
        else ""
    )
    print_line(f"{gallery.catalog.scanner_name} is in step with its site.{suffix}")


@app.command("status")
def print_status(
    key_file: Annotated[
        Path | None,
        Option(
            "--key", metavar="FILE", envvar="CROSSVEIN_OPERATOR_KEY", help="Ask the broker, as the operator."
        ),
    ] = None,
    broker: BrokerUrl = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show each scanner's version and lag."""
    from agent.mqtt.connection import BrokerConnector
    from agent.site.status import fetch_member_statuses

    if key_file:
        operator_key = OperatorKey.read_file(key_file)
        connector = BrokerConnector(load_operator_config(config_file, broker, operator_key.broker).mqtt)
        members = run_until_signal(fetch_member_statuses(connector, operator_key))
    else:
        members = _list_local_members(load_config(config_file, data_directory), broker)
    (print_json_list if as_json else print_members)(members)


@app.command("finish-upgrade")
def finish_upgrade(data_directory: DataDirectory = None, config_file: ConfigFile = None) -> None:
    """Declare that no scanner runs release 0.1 any more, which ends the notes about them."""
    config = load_config(config_file, data_directory)
    with (gallery := Gallery.from_config(config)).edit("command") as transaction:
        if not (site := transaction.catalog.site):
            raise InputError(f"{config.data} has joined no site")
        transaction.merge_setting(marker := create_legacy_marker(site))
        transaction.write_setting(marker.key, None)
        transaction.record_event("site", outcome="upgrade finished")
    publish_changes(config, gallery)
    print_line("The site's upgrade is finished.")


@app.command("leave")
def leave_site(data_directory: DataDirectory = None, config_file: ConfigFile = None) -> None:
    """Stop sharing. The enrolled people stay, here and at the site."""
    membership.leave_site(Gallery.from_config(load_config(config_file, data_directory)))
    print_line("This gallery now stands alone. What it has shared stays with the site.")


def _list_local_members(config: Config, broker: str | None) -> list[MemberStatus]:
    from agent.mqtt.connection import BrokerConnector
    from agent.site.status import list_legacy_scanners

    gallery, legacy_ids = Gallery.from_config(config), []
    if not gallery.load_membership():
        raise InputError(f"{config.data} has joined no site; on the operator's computer, give --key")
    try:
        synchronise_site(config, gallery, broker)
        legacy_ids = run_until_signal(
            list_legacy_scanners(BrokerConnector(resolve_broker(config, broker).mqtt))
        )
    except InputError as error:
        print_notes([f"The site was not reached ({error}), so these reports may be outdated."])
    if gallery.load_catalog().has_legacy_scanners:
        print_notes(
            [
                "A scanner of release 0.1 may be missing here; with --key, every invited scanner is listed."
                " When all are upgraded, run `crossvein site finish-upgrade`."
            ]
        )
    members = {name: MemberStatus(scanner=name, version=None) for name in legacy_ids}
    return sorted(
        (members | {member.scanner: member for member in list_members(gallery)}).values(),
        key=lambda member: member.scanner,
    )


def _normalize_broker(url: str | None) -> str | None:
    return Config().apply_overrides(mqtt={"broker": url}).mqtt.broker
