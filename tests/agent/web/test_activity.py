import csv
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from agent.gallery.gallery import Gallery
from agent.messages.audit import AuditEntry
from agent.messages.decision import format_timestamp
from tests.support.browser import activate_by_keyboard, check_view

DAY_COUNT, MATCHES_PER_DAY = 5, 50


@pytest.fixture(scope="module", autouse=True)
def add_remote_rows(shared_agent):
    """Add matches, and one refusal a day, at noon UTC on the previous days at the scanner `back-door`."""
    noon = datetime.now(UTC).replace(hour=12, minute=0).timestamp()
    entries = [
        AuditEntry(
            time=format_timestamp(noon - 86400 * day + index),
            event="identify",
            by="scanner",
            scanner="back-door",
            outcome="match" if index else "no_match",
            person="=remote-1" if index else None,
        )
        for day in range(1, DAY_COUNT + 1)
        for index in range(MATCHES_PER_DAY + 1)
    ]
    Gallery(shared_agent.config.data).open_audit_log().append_entries(entries)


def test_chart_counts_the_filtered_outcomes(open_view):
    page = open_view("activity", "viewer")
    page.get_by_label("Scanner", exact=True).select_option("back-door")
    expect(page.locator("section .tags .tag")).to_have_text(["Match 250", "No match 5", "Retry 0", "Fault 0"])
    expect(page.locator(".chart > div")).to_have_count(7)
    expect(page.locator(".chart > div[title$='Match 50, No match 1']")).to_have_count(DAY_COUNT)
    page.get_by_label("Period").select_option("all")
    page.get_by_label("Event").select_option(label="No match")
    expect(page.locator("tbody tr")).to_have_count(DAY_COUNT)
    expect(page.locator(".chart i")).to_have_count(DAY_COUNT)
    check_view(page, "activity")


def test_pages_reach_the_last_row(open_view):
    page = open_view("activity?scanner=back-door&offset=200")
    expect(page.get_by_text("201\u2013250 of 255 events")).to_be_visible()
    activate_by_keyboard(page, page.get_by_role("button", name="Next", exact=True))
    expect(page.locator("tbody tr")).to_have_count(5)
    expect(page.get_by_role("button", name="Next", exact=True)).to_be_focused()


def test_export_has_the_rows_of_the_chosen_days(open_view):
    page, day = open_view("activity?scanner=back-door"), datetime.now(UTC).date() - timedelta(2)
    page.get_by_label("Period").select_option("dates")
    page.get_by_label("First day").fill(str(day))
    page.get_by_label("Last day").fill(str(day - timedelta(1)))
    expect(page.get_by_text("The last day is before the first day.")).to_be_visible()
    page.get_by_label("Last day").fill(str(day))
    expect(page.get_by_text("of 51 events")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert (len(rows), {row["time"][:10] for row in rows}) == (51, {str(day)})
    assert rows[-1]["person"] == "'=remote-1"


def test_person_filter_survives_a_reload(agent, open_view):
    page = open_view("activity")
    page.get_by_role("combobox", name="Person").fill("1 member")
    page.get_by_role("option", name="member-1", exact=True).click()
    expect(page.locator("tbody")).not_to_contain_text("remote-1")
    page.reload()
    expect(page.get_by_role("combobox", name="Person")).to_have_value("member-1")
    expect(page.locator("tbody tr").last).to_contain_text("Enrolled")


def test_admin_sets_the_retention_period(agent, open_view):
    page = open_view("activity")
    page.get_by_role("button", name="Retention").click()
    page.get_by_label("Days", exact=True).fill("400")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Changed the retention period.")).to_be_visible()
    assert agent.call_api("POST", "operations", {"verb": "retention"})["retention_days"] == 400
