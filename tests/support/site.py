"""A site on Mosquitto or in memory, and the `crossvein` command on its scanners."""

import asyncio
import shlex
import zlib
from contextlib import suppress

import pytest

from agent.errors import DecryptionError
from agent.gallery.gallery import Gallery
from agent.gallery.revocations import RevocationCache
from agent.site.local_replica import LocalReplica
from agent.site.membership import join_site
from agent.site.operator import OperatorKey
from agent.site.replicator import Replicator
from agent.site.topics import get_payload_name, is_record_name
from agent.storage.cipher import Cipher
from tests.support.broker import read_retained_messages
from tests.support.gallery import PASSPHRASE
from tests.support.released import run_in_process
from tests.support.samples import render_sample
from tests.support.tasks import run_in_background


class Site:
    """Creates scanners' data directories below `root`."""

    def __init__(self, root, broker_url=None):
        self.root, self.operator_key = root, OperatorKey.create_site(broker_url)

    def add_scanner(self, name):
        self.operator_key = self.operator_key.add_scanner(name)
        join_site(self.root / name, self.operator_key.create_invitation(name))
        return self.root / name


class MosquittoSite(Site):
    def __init__(self, root, mosquitto):
        super().__init__(root, mosquitto.url)
        self.mosquitto = mosquitto

    def create_replicator(self, data_directory):
        gallery = Gallery(data_directory)
        return Replicator(gallery, gallery.load_membership(), "elastic")

    async def synchronise(self, *data_directories):
        """Synchronise each directory once, and return the status of the last."""
        for data_directory in data_directories:
            replicator = self.create_replicator(data_directory)
            async with self.mosquitto.broker.open_client() as client:
                await replicator.run_session(client, once=True)
        return replicator.status

    def run_replicator(self, replicator):
        return run_in_background(self.mosquitto.broker.run_with_reconnect(replicator.run_session))

    async def publish_retained(self, messages):
        async with self.mosquitto.broker.open_client() as client:
            for topic, payload in messages.items():
                await client.publish(topic, payload, 1, retain=True)

    def list_payload_topics(self):
        """Return the topics of the retained payloads that are large enough to be captures."""
        messages = asyncio.run(read_retained_messages(self.mosquitto))
        return [topic for topic, payload in messages.items() if len(payload) > 10_000]


class Interruption(Exception):
    pass


class MemorySite(Site):
    """Drives `LocalReplica` as `Replicator` does, with a dict for the broker."""

    def __init__(self, root):
        super().__init__(root)
        self.messages = {}

    def synchronise(self, *data_directories, max_publications=None):
        """With `max_publications`, raise `Interruption` in place of the next publication."""
        for data_directory in data_directories:
            gallery = Gallery(data_directory)
            replica, self._budget = LocalReplica(gallery, "elastic", RevocationCache()), max_publications
            replica.reset(membership := gallery.load_membership())
            cipher, changed_names = Cipher(bytes.fromhex(membership.key)), list(self.messages)
            while True:
                replica.receive_records(
                    {name: self._decrypt(cipher, name) for name in changed_names if is_record_name(name)}
                )
                while replica.merge_records():
                    pass
                if (exchange := replica.plan_exchange()).is_synchronised:
                    break
                changed_names = self._publish(exchange.publications)
                payloads = {
                    name: self.messages.get(get_payload_name(name), b"") for name in exchange.downloads
                }
                changed_names += self._publish(replica.import_payloads(payloads))

    def decrypt_message(self, name):
        return self._decrypt(Cipher(bytes.fromhex(self.operator_key.key)), name)

    def list_audit_segments(self):
        payloads = [self.decrypt_message(name) for name in self.messages if "/payload/" in name]
        return [zlib.decompress(payload) for payload in payloads if not payload.startswith(b"[")]

    def _decrypt(self, cipher, name):
        with suppress(DecryptionError):
            return cipher.decrypt(self.messages[name], name) if name in self.messages else None
        return b""

    def _publish(self, publications):
        for name, content in publications:
            if self._budget == 0:
                raise Interruption
            self._budget = self._budget and self._budget - 1
            self.messages[name] = content
            if not content:
                del self.messages[name]
        return [name for name, _ in publications]


@pytest.fixture
def site(tmp_path, mosquitto):
    return MosquittoSite(tmp_path, mosquitto)


@pytest.fixture
def memory_site(tmp_path):
    return MemorySite(tmp_path)


@pytest.fixture
def cli(tmp_path, monkeypatch, saved):
    """Run a command line in `tmp_path`, where `X.png`, `X2.png`, `Y.png` and so on show three fingers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CROSSVEIN_PASSPHRASE", PASSPHRASE)
    monkeypatch.setattr("agent.gallery.backup_file.SCRYPT_COST", 2)
    for person, stem in enumerate("XYZ", 1):
        for sample, suffix in enumerate(("", "2")):
            saved(f"{stem}{suffix}.png", render_sample(person, sample))
    return lambda line, exit_code=0: run_in_process(*shlex.split(line), exit_code=exit_code)
