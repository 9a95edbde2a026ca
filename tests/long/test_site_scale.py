"""A large site through a default Mosquitto. Captures are placeholders, so this measures records."""

import time

import pytest

from agent.gallery.gallery import Gallery
from agent.messages.requests import Operation
from tests.support.gallery import run_operation, store_placeholder
from tests.support.site import site

__all__ = ["site"]
pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]


@pytest.mark.parametrize("person_count", [1000, 10_000, 100_000])
async def test_new_scanner_receives_every_person(site, person_count):
    source, new = site.add_scanner("source"), site.add_scanner("new")
    with Gallery(source).edit("test") as transaction:
        for number in range(person_count):
            for _ in range(3):
                store_placeholder(transaction, Operation(verb="enroll", person=f"person {number}"))
        transaction.audit_entries.clear()
    for name, data_directory in (("fill the broker", source), ("first synchronisation", new)):
        started_at = time.process_time()
        assert await site.synchronise(data_directory) == "in_step"
        print(f"{person_count} people, {name}: {time.process_time() - started_at:.1f} s of CPU")
    catalog = Gallery(new).load_catalog()
    assert (len(catalog.people), len(catalog.captures)) == (person_count, 3 * person_count)
    assert [member.lag_s for member in run_operation(new, "status").members] == [0, 0]
