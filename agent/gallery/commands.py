"""Executes the operations that need neither a scanner nor a matcher, for commands and requests alike."""

from agent.config import validate_scanner_id
from agent.gallery import edits
from agent.gallery.catalog import Catalog
from agent.gallery.conflicts import list_conflicts
from agent.gallery.export import export_person
from agent.gallery.gallery import Gallery
from agent.gallery.members import list_members
from agent.gallery.people import list_people, resolve_audit_query, resolve_person, summarize_people
from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import get_retention_days
from agent.gallery.staging import erase_abandoned_data
from agent.gallery.transaction import Transaction
from agent.messages.audit import AuditQuery
from agent.messages.people import GroupSchedule
from agent.messages.requests import Operation, OperationResult
from crossvein.errors import InputError

AUDIT_PAGE_SIZE = 5000
LEGACY_NOTE = (
    "A scanner that still runs release 0.1 will not apply this change until it is upgraded;"
    " see `crossvein site status`."
)


class StaleRevisionError(InputError):
    pass


def execute_command(gallery: Gallery, matcher: str, operation: Operation, actor: str) -> OperationResult:
    """Execute any verb but `verify`, `enroll`, `import` and `cancel`. Raises subclasses of `InputError`."""
    catalog = gallery.load_catalog()
    match operation.verb:
        case "list":
            return OperationResult(people=list_people(gallery, matcher).people)
        case "conflicts":
            return OperationResult(conflicts=catalog.get_derived(list_conflicts))
        case "schedules":
            return OperationResult(schedules=list_schedules(catalog))
        case "status":
            return OperationResult(members=list_members(gallery))
        case "audit":
            query = resolve_audit_query(catalog, AuditQuery.model_validate(operation, from_attributes=True))
            page = gallery.open_audit_log().query_entries(query, operation.offset, AUDIT_PAGE_SIZE)
            return OperationResult(audit=page)
        case "schedule":
            return _set_schedule(gallery, operation, actor)
        case "retention":
            if operation.days:
                with gallery.edit(actor) as transaction:
                    edits.set_retention(transaction, operation.days)
                gallery.expire_audit_entries()
            return OperationResult(retention_days=get_retention_days(catalog.settings))
    (summary,) = summarize_people(gallery, matcher, [resolve_person(catalog, operation.person or "")])
    if operation.verb == "show":
        return OperationResult(person=summary)
    if operation.verb == "export":
        return OperationResult(person=summary, archive=export_person(gallery, summary, actor))
    with gallery.edit(actor) as transaction:
        person = resolve_person(catalog, summary.person_id)
        if operation.revision not in (None, person.revision):
            raise StaleRevisionError(f"{person.name!r} has been changed meanwhile; reload, and try again")
        result = _edit_person(transaction, person, operation)
    if transaction.erased_captures:
        erase_abandoned_data(gallery)
    if edited_person := catalog.people.get(person.person_id):
        (summary,) = summarize_people(gallery, matcher, [edited_person])
    return result.model_copy(update={"person": summary})


def list_schedules(catalog: Catalog) -> list[GroupSchedule]:
    schedules = [schedule for setting in catalog.settings.values() for schedule in setting.list_schedules()]
    return sorted(schedules, key=lambda schedule: (schedule.group, schedule.scanner or ""))


def _edit_person(transaction: Transaction, person: PersonState, operation: Operation) -> OperationResult:
    catalog, notes, finger = transaction.catalog, [], None
    # The person whose change release 0.1 cannot represent. It does follow removals and groups.
    unshared_change: PersonState | None = person
    match operation.verb:
        case "remove" if operation.finger:
            finger = edits.remove_finger(transaction, person, operation.finger)
        case "remove":
            edits.remove_person(transaction, person, operation.keep_audit)
            unshared_change = None
        case "groups":
            notes += edits.describe_new_groups(catalog, operation.groups or ())
            edits.set_groups(transaction, person, operation.groups or ())
            unshared_change = None
        case "rename":
            edits.rename_person(transaction, person, operation.new_name or "")
        case "suspend" | "resume":
            edits.set_suspension(transaction, person, operation.verb == "suspend")
        case "validity":
            if operation.valid_from is None and operation.valid_until is None:
                raise InputError("validity needs a start or an end; give `none` to lift one")
            edits.set_validity(transaction, person, operation.valid_from, operation.valid_until)
        case "credential":
            edits.set_credential_number(transaction, person, operation.credential_number)
        case "resolve":
            other = resolve_person(catalog, operation.other or "")
            notes += _resolve_conflict(transaction, person, other, operation.distinct)
            unshared_change = catalog.people.get(other.person_id) if transaction.erased_captures else None
        case _:
            raise InputError(f"{operation.verb} needs a running scanner")
    link = unshared_change.legacy if unshared_change else None
    if link and link.site == catalog.site and catalog.has_legacy_scanners:
        notes.append(LEGACY_NOTE)
    if transaction.erased_captures or person.person_id not in catalog.people:
        notes += _describe_remaining_copies(transaction)
    capture_count = len(transaction.erased_captures) if operation.verb == "remove" else None
    return OperationResult(finger=finger, capture_count=capture_count, notes=notes)


def _resolve_conflict(
    transaction: Transaction, person: PersonState, other: PersonState, distinct: bool
) -> list[str]:
    if other is person:
        raise InputError("a conflict is between two different people")
    if distinct:
        edits.declare_distinct(transaction, person, other)
    else:
        edits.resolve_finger_conflict(transaction, person, other)
    is_removed = other.person_id not in transaction.catalog.people
    return [f"{other.name!r} had no other finger, and has been removed."] if is_removed else []


def _describe_remaining_copies(transaction: Transaction) -> list[str]:
    catalog, notes = transaction.catalog, []
    former_site = catalog.site if catalog.is_excluded else transaction.store.get_former_site()
    if former_site and (catalog.is_excluded or former_site != catalog.site):
        notes.append(
            f"This scanner is no longer in the site {former_site}. Captures that it shared remain on that"
            " site's broker and scanners: remove them there too."
        )
    if catalog.corrupt_rows:
        notes.append("A corrupt row may remain of this person: run `crossvein check --repair`.")
    return notes


def _set_schedule(gallery: Gallery, operation: Operation, actor: str) -> OperationResult:
    group, scanner = operation.group or "", operation.scanner
    if scanner:
        try:
            validate_scanner_id(scanner)
        except ValueError as error:
            raise InputError(f"scanner: {error}") from None
    with gallery.edit(actor) as transaction:
        edits.set_schedule(transaction, group, scanner, operation.hours, operation.timezone)
    catalog, notes = gallery.catalog, []
    if operation.hours is not None:
        notes += [
            note.replace("Nobody else", "Nobody") for note in edits.describe_new_groups(catalog, [group])
        ]
        known_scanners = {*gallery.list_own_names(), *(member.scanner for member in list_members(gallery))}
        if scanner and scanner not in known_scanners:
            notes.append(
                f"No scanner is known as {scanner!r}; known are: {', '.join(sorted(known_scanners))}."
            )
    if catalog.has_legacy_scanners:
        notes.append(LEGACY_NOTE)
    return OperationResult(schedules=list_schedules(catalog), notes=notes)
