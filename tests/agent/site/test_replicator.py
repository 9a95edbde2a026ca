"""Replication through Mosquitto."""

import asyncio
import random
import resource
import signal

import pytest

from agent.config import Config
from agent.errors import StorageError
from agent.gallery.backup import restore_backup, write_backup
from agent.gallery.gallery import Gallery
from agent.site.operator import OperatorKey
from agent.site.retained_store import announce_key
from tests.support.broker import create_acl_broker, read_retained_messages
from tests.support.gallery import (
    PASSPHRASE,
    count_captures,
    enroll_placeholders,
    enroll_samples,
    get_person,
    identify_person,
    run_operation,
    set_groups,
)
from tests.support.scanner import ScriptedScanner
from tests.support.site import MosquittoSite
from tests.support.tasks import wait_until


def create_scanner(site, data_directory):
    overrides = {"mqtt": {"broker": site.mosquitto.url}, "access": {"free_failures": 1000}}
    return ScriptedScanner(Config(data=data_directory).apply_overrides(**overrides))


async def exclude_scanner(site, name):
    site.operator_key = site.operator_key.revoke_scanner(name)
    await announce_key(site.mosquitto.broker, site.operator_key)


async def test_changes_reach_running_scanners_and_the_broker_learns_nothing(site, mosquitto):
    first, second = map(site.add_scanner, "ab")
    async with (
        site.run_replicator(site.create_replicator(first)),
        site.run_replicator(site.create_replicator(second)),
    ):
        await asyncio.to_thread(enroll_samples, first, "Alice", 1)
        await wait_until(lambda: count_captures(second) == {"Alice": 3})
        set_groups(second, "Alice", ["staff"])
        await wait_until(lambda: get_person(first, "Alice").groups == ("staff",))
        messages = await read_retained_messages(mosquitto)
        run_operation(second, "remove", "Alice")
        await wait_until(lambda: not count_captures(first))
    content = b"".join(topic.encode() + payload for topic, payload in messages.items())
    assert not any(text in content for text in (b"Alice", b"staff", b"IHDR", b"NUMPY"))


async def test_site_larger_than_the_broker_queue_arrives_whole(site):
    running, late = site.add_scanner("running"), site.add_scanner("late")
    enroll_placeholders(source := site.add_scanner("source"), *map(str, range(600)))
    async with site.run_replicator(site.create_replicator(running)):
        assert await site.synchronise(source, late) == "in_step"
        await wait_until(lambda: len(Gallery(running).load_catalog().captures) == 600, 100)
    assert len(Gallery(late).load_catalog().captures) == 600


async def test_restarted_broker_is_refilled(site, mosquitto):
    enroll_placeholders(first := site.add_scanner("a"), "Alice")
    async with site.run_replicator(replicator := site.create_replicator(first)):
        await wait_until(lambda: replicator.status == "in_step")
        mosquitto.stop()
        await wait_until(lambda: replicator.status == "connecting")
        mosquitto.start()
        await wait_until(lambda: replicator.status == "in_step")
        await site.publish_retained(dict.fromkeys(await read_retained_messages(mosquitto), b"junk"))
        async with site.run_replicator(site.create_replicator(second := site.add_scanner("b"))):
            await wait_until(lambda: count_captures(second) == {"Alice": 1})


async def test_restored_people_are_admitted_once_the_removals_have_arrived(site, tmp_path, monkeypatch):
    monkeypatch.setattr("agent.gallery.backup_file.SCRYPT_COST", 2)
    first = site.add_scanner("a")
    for name, person in (("Alice", 1), ("Bob", 2)):
        enroll_samples(first, name, person, [0])
    write_backup(Gallery(first), tmp_path / "backup", PASSPHRASE)
    run_operation(first, "remove", "Alice")
    restore_backup(Gallery(tmp_path / "board"), tmp_path / "backup", PASSPHRASE)
    await site.synchronise(first, board := site.add_scanner("board"))
    assert [identify_person(board, person) for person in (1, 2)] == [None, "Bob"]


async def test_excluded_scanner_neither_reads_nor_changes_the_site(site, mosquitto):
    first, offline, stolen = map(site.add_scanner, ("a", "offline", "stolen"))
    enroll_placeholders(first, "Alice")
    await site.synchronise(first, offline, stolen, first)
    await exclude_scanner(site, "stolen")
    enroll_placeholders(first, "Bob")
    assert await site.synchronise(first) == "in_step"
    assert not any("/1-" in topic for topic in await read_retained_messages(mosquitto))
    assert [member.scanner for member in run_operation(first, "status").members] == ["a", "offline"]
    # An announcement that another key signed hides the exclusion from the stolen scanner, which then uploads.
    other_key = OperatorKey.create_site(None).model_copy(update={"site": site.operator_key.site, "epoch": 9})
    await announce_key(mosquitto.broker, other_key.add_scanner("x").revoke_scanner("x"))
    enroll_placeholders(stolen, "Mallory")
    run_operation(stolen, "remove", "Alice")
    await site.synchronise(stolen, first, offline)
    assert count_captures(first) == count_captures(offline) == {"Alice": 1, "Bob": 1}
    assert count_captures(stolen) == {"Mallory": 1}


async def test_excluded_scanner_refuses_everybody_until_it_is_invited_again(site, mosquitto):
    enroll_samples(data := site.add_scanner("door"), "Alice", 1)
    async with create_scanner(site, data).run() as scanner:
        assert (await scanner.present_finger(1)).person == "Alice"
        await exclude_scanner(site, "door")
        await wait_until(lambda: scanner.application.state.fault == "site_excluded")
        assert (await scanner.present_finger(1)).reason == "excluded"
    async with ScriptedScanner(Config(data=data)).run() as offline_scanner:
        assert (await offline_scanner.present_finger(1)).reason == "excluded"
    assert (await site.synchronise(site.add_scanner("door")), identify_person(data, 1)) == (
        "in_step",
        "Alice",
    )


@pytest.fixture
def limit_file_size():
    """Return a function that makes every write to a file fail, as on a full disk, or work again."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda is_full: resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]) if is_full else limits)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    signal.signal(signal.SIGXFSZ, handler)


async def test_removal_and_suspension_apply_on_a_full_disk(site, mosquitto, limit_file_size):
    first, second = map(site.add_scanner, "ab")
    for name, person in (("Alice", 1), ("Bob", 2), ("Carol", 3)):
        enroll_samples(first, name, person, [0])
    await site.synchronise(first, second)
    earlier_messages = await read_retained_messages(mosquitto)
    run_operation(first, "remove", "Alice")
    run_operation(first, "suspend", "Bob")
    await site.synchronise(first)
    later_messages = await read_retained_messages(mosquitto)
    await site.publish_retained(dict.fromkeys(later_messages, b"") | earlier_messages)
    async with create_scanner(site, second).run() as scanner:
        await wait_until(lambda: scanner.application.state.site == "in_step")
        try:
            limit_file_size(True)
            await site.publish_retained(later_messages)
            await wait_until(lambda: scanner.application.state.site == "cannot_store")
            async with asyncio.timeout(60):
                while (await scanner.present_finger(1)).person or (await scanner.present_finger(2)).person:
                    pass
            decisions = [await scanner.present_finger(person) for person in (1, 2, 3)]
        finally:
            limit_file_size(False)
        assert [decision.person or decision.reason for decision in decisions] == [
            "not_admitted",
            "suspended",
            "Carol",
        ]
        await wait_until(lambda: "Alice" not in count_captures(second))


async def test_failing_download_stays_a_storage_fault(site, monkeypatch):
    first, second = map(site.add_scanner, "ab")
    enroll_placeholders(first, "Alice")
    await site.synchronise(first)
    statuses, replicator = [], site.create_replicator(second)

    def fail_to_store(*_):
        statuses.append(replicator.status)
        raise StorageError("disk full")

    monkeypatch.setattr("agent.site.replicator._RETRY_DELAY_S", 0)
    monkeypatch.setattr("agent.gallery.store.GalleryStore.add_capture", fail_to_store)
    async with site.run_replicator(replicator):
        await wait_until(lambda: len(statuses) > 8)
    assert set(statuses[1:]) == {"cannot_store"}


@pytest.mark.parametrize(
    "acl",
    ["topic readwrite crossvein/#", "topic readwrite crossvein-site/+/echo/#\ntopic read crossvein-site/#"],
)
async def test_denied_topics_are_reported(tmp_path, acl):
    with create_acl_broker(tmp_path, acl) as broker:
        site = MosquittoSite(tmp_path, broker)
        assert await site.synchronise(site.add_scanner("a")) == "no_permission"


async def test_cancellation_stops_a_session_at_any_moment(site):
    data, rng = site.add_scanner("a"), random.Random(0)
    for _ in range(20):
        task = asyncio.create_task(
            site.mosquitto.broker.run_with_reconnect(site.create_replicator(data).run_session)
        )
        await asyncio.sleep(rng.uniform(0, 0.08))
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.cancelled()
