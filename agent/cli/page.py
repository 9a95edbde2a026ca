"""The `page` command."""

import os
import tempfile
from pathlib import Path

from agent.cli.console import print_diagnostic
from agent.cli.options import ConfigFile, DataDirectory
from agent.config import load_config
from agent.web.address import DEMO_DIRECTORY_PREFIX, WILDCARD_HOSTS, list_addresses
from agent.web.tls import get_certificate_fingerprint, list_host_names
from crossvein.errors import InputError


def print_page_address(data_directory: DataDirectory = None, config_file: ConfigFile = None) -> None:
    """Print the address of the running agent's page, with its token."""
    config = load_config(config_file, data_directory)
    addresses = list_addresses(config.data)
    if not (data_directory or config_file):
        addresses += _list_demo_addresses()
    if not addresses:
        raise InputError(f"no agent is serving a page for {config.data}")
    print(addresses[0])
    if config.page.host in WILDCARD_HOSTS:
        print_diagnostic(f"On another computer, use this scanner's address, such as {list_host_names()[0]}.")
    for address in addresses[1:]:
        print_diagnostic(f"Another agent is running at {address}")
    if addresses[0].startswith("https:") and (fingerprint := get_certificate_fingerprint(config)):
        print_diagnostic(f"The certificate's SHA-256 fingerprint is {fingerprint}")


def _list_demo_addresses() -> list[str]:
    directories = sorted(Path(tempfile.gettempdir()).glob(f"{DEMO_DIRECTORY_PREFIX}*"))
    return [
        address
        for directory in directories
        if directory.lstat().st_uid == os.getuid()
        for address in list_addresses(directory)
    ]
