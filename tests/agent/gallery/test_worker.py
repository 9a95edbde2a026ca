import asyncio
import threading
from dataclasses import replace

from agent.gallery import cache
from agent.gallery.gallery import Gallery
from agent.gallery.person_state import generate_id
from agent.gallery.worker import GalleryWorker
from agent.messages.audit import AuditQuery
from tests.support.gallery import enroll_placeholders, enroll_samples, run_operation
from tests.support.samples import render_sample
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import wait_until


def copy_captures(data_directory, source_id, owner_id, count):
    """Give `owner_id` copies of a capture of `source_id`, without templates."""
    with (gallery := Gallery(data_directory)).edit("test") as transaction:
        capture = transaction.store.read_capture(gallery.catalog.captures_by_person[source_id][0])
        metadata = replace(capture.metadata, person_id=owner_id)
        for _ in range(count):
            transaction.add_capture(replace(capture, capture_id=generate_id(), metadata=metadata))


async def test_door_keeps_deciding_during_a_rebuild(config, enrolled, monkeypatch):
    enrolled("a", 1)
    enrolled("b", 2, [0])
    person_id = run_operation(config.data, "show", "b").person.person_id
    is_released, extract = threading.Event(), cache.extract
    monkeypatch.setattr(cache, "extract", lambda *arguments: is_released.wait(60) and extract(*arguments))
    async with ScriptedScanner(config).run() as scanner:
        try:
            copy_captures(config.data, person_id, person_id, 20)
            await wait_until(lambda: scanner.application.state.pending_templates == 20)
            assert (await scanner.present_finger(1)).person == "a"
            assert (await scanner.present_finger(3)).reason == "rebuilding"
        finally:
            is_released.set()
        await wait_until(lambda: scanner.application.state.pending_templates == 0, 100)
        assert (await scanner.present_finger(3)).reason is None


async def test_moved_gallery_is_a_fault_until_it_returns(config, enrolled, tmp_path):
    enrolled("a", 1)
    async with ScriptedScanner(config).run() as scanner:
        (config.data / "gallery.db").rename(tmp_path / "moved")
        await wait_until(lambda: scanner.application.state.fault == "gallery_unreadable")
        assert (await scanner.present_finger(1)).outcome == "fault"
        assert not (config.data / "gallery.db").exists()
        (tmp_path / "moved").rename(config.data / "gallery.db")
        assert (await scanner.present_finger(1)).person == "a"


async def test_refused_person_is_audited_but_not_published(config, enrolled):
    enrolled("Alice", 1)
    run_operation(config.data, "suspend", "Alice")
    async with ScriptedScanner(config).run() as scanner:
        decision = await scanner.present_finger(1)
        (entry,) = (
            await scanner.application.gallery.query_audit(AuditQuery(person="alice", event="identify"))
        ).entries
    assert (entry.person, entry.finger, entry.reason, entry.scanner) == (
        "Alice",
        "index",
        "suspended",
        "door",
    )
    assert "Alice" not in decision.model_dump_json()
    assert entry.person_id not in decision.model_dump_json()


async def test_match_sets_the_last_visit(config, enrolled):
    enrolled("Alice", 1)
    async with ScriptedScanner(config).run() as scanner:
        decision, gallery = await scanner.present_finger(1), scanner.application.gallery
        await gallery.query_audit(AuditQuery())
        person = await gallery.get_person("Alice")
    assert (person.last_visit, person.person_id) == (decision.time, decision.person_id)


async def test_ambiguous_decision_records_the_conflict(config):
    enroll_samples(config.data, "Bob", 1, [0])
    bob_id = run_operation(config.data, "show", "Bob").person.person_id
    copy_captures(config.data, bob_id, enroll_placeholders(config.data, "Robert"), 1)
    async with ScriptedScanner(config).run() as scanner:
        assert (await scanner.present_finger(1)).reason == "ambiguous"
        await wait_until(lambda: scanner.application.state.conflicts == 1)


async def test_cancelled_import_stores_nothing(config, saved, tmp_path):
    saved("a.png", render_sample(1))
    (path := tmp_path / "people.csv").write_text("person,finger,path\n" + "a,index,a.png\n" * 100)
    with GalleryWorker(config) as gallery:
        task = asyncio.create_task(gallery.import_people(path, "test", on_progress=lambda *_: task.cancel()))
        await asyncio.wait([task])
        await asyncio.get_running_loop().shutdown_default_executor()
        assert (task.cancelled(), (await gallery.count_gallery()).captures) == (True, 0)
