"""Appends to, queries, replicates and expires the audit log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from agent.audit.table import FORMAT_VERSION, AuditTable, Segment, compute_segment_digest
from agent.errors import StorageError
from agent.messages.audit import DECISION_OUTCOMES, AuditEntry, AuditPage, AuditQuery, OutcomeCounts
from agent.messages.decision import format_timestamp
from agent.messages.names import fold_name
from agent.messages.times import parse_time
from agent.storage.atomic_file import create_if_missing
from agent.storage.cipher import Cipher
from agent.storage.database import erase_journal, get_format_version, list_integrity_errors, open_transaction

FILE_NAME = "audit.db"
MAX_ENTRIES = 1_000_000
_PAGE_SIZE = 2000


class AuditLog:
    """Thread-safe. Every method raises `StorageError`."""

    def __init__(self, data_directory: Path, cipher: Cipher) -> None:
        self._path, self._cipher = data_directory / FILE_NAME, cipher

    def migrate(self, scanner_id: str | None = None, person_ids: Mapping[str, str] = {}) -> None:
        """Create or upgrade the file. Rows of release 0.1 get `scanner_id`, and `person_ids` by name."""
        create_if_missing(self._path, b"")
        with open_transaction(self._path, write=True) as connection:
            if (version := get_format_version(connection)) > FORMAT_VERSION:
                raise StorageError(f"{self._path}: format {version} needs a newer crossvein")
            if version < FORMAT_VERSION:
                AuditTable(connection, self._cipher).migrate_schema(scanner_id, person_ids)
        erase_journal(self._path)

    def append_entries(self, entries: Iterable[AuditEntry], anonymised_ids: Sequence[str] = ()) -> None:
        """Add `entries`, and anonymise the people with `anonymised_ids`. Repeating a call has no effect."""
        with self._open_table(write=True) as table:
            for person_id in anonymised_ids:
                table.anonymise_person(person_id)
            for entry in entries:
                table.append_entry(entry)
        if anonymised_ids:
            erase_journal(self._path)

    def query_entries(self, query: AuditQuery, offset: int, limit: int) -> AuditPage:
        with self._open_table() as table:
            condition, values = _build_condition(table, query)
            (total,) = table.connection.execute(
                f"SELECT count(*) FROM entries WHERE {condition}", values
            ).fetchone()
            rows = table.connection.execute(
                "SELECT rowid, value FROM entries WHERE rowid IN"
                f" (SELECT rowid FROM entries WHERE {condition}"
                " ORDER BY time DESC, rowid DESC LIMIT ? OFFSET ?) ORDER BY time DESC, rowid DESC",
                (*values, limit, offset),
            )
            return AuditPage(entries=list(table.decrypt_rows(rows)), total=total)

    def iterate_entries(self, query: AuditQuery) -> Iterator[AuditEntry]:
        """Yield the matching entries, oldest first. No lock is held between pages."""
        with self._open_table() as table:
            condition, values = _build_condition(table, query)
            statement = f"SELECT rowid FROM entries WHERE {condition} ORDER BY time, rowid"
            row_ids = [row_id for (row_id,) in table.connection.execute(statement, values)]
        for start in range(0, len(row_ids), _PAGE_SIZE):
            with self._open_table() as table:
                rows = table.connection.execute(
                    "SELECT entries.rowid, entries.value FROM json_each(?) AS page"
                    " JOIN entries ON entries.rowid = page.value ORDER BY page.key",
                    (str(row_ids[start : start + _PAGE_SIZE]),),
                ).fetchall()
            yield from table.decrypt_rows(rows)

    def count_outcomes(self, query: AuditQuery, bucket_s: int, utc_offset_s: int = 0) -> list[OutcomeCounts]:
        """Count decisions in intervals of `bucket_s`, aligned to local time. Empty intervals are omitted."""
        counts: dict[int, dict[str, int]] = defaultdict(dict)
        with self._open_table() as table:
            condition, values = _build_condition(table, query)
            outcomes = {table.hash_value(outcome): outcome for outcome in DECISION_OUTCOMES}
            rows = table.connection.execute(
                f"SELECT (time / 1000 + ?) / ? AS bucket, outcome, count(*) FROM entries WHERE {condition}"
                " AND outcome NOT NULL GROUP BY bucket, outcome ORDER BY bucket",
                (utc_offset_s, bucket_s, *values),
            )
            for bucket, outcome, count in rows:
                if outcome in outcomes:
                    counts[bucket * bucket_s - utc_offset_s][outcomes[outcome]] = count
        return [OutcomeCounts(start=start, **by_outcome) for start, by_outcome in counts.items()]

    def find_last_visits(self, person_ids: Iterable[str]) -> dict[str, str]:
        """Return the time of the latest match of each of `person_ids` that has one."""
        statement, last_visits = "SELECT max(time) FROM entries WHERE person = ? AND outcome = ?", {}
        with self._open_table() as table:
            for person_id in person_ids:
                values = (table.hash_value(person_id), table.hash_value("match"))
                if time_ms := table.connection.execute(statement, values).fetchone()[0]:
                    last_visits[person_id] = format_timestamp(time_ms / 1000)
        return last_visits

    def list_scanners(self) -> list[str]:
        statement = """SELECT rowid, value FROM entries WHERE rowid IN (
            SELECT max(rowid) FROM entries INDEXED BY entries_by_time GROUP BY scanner)"""
        with self._open_table() as table:
            entries = table.decrypt_rows(table.connection.execute(statement))
            return sorted(entry.scanner for entry in entries if entry.scanner)

    def expire_entries(self, min_time_ms: int) -> int:
        """Delete the segments that end before `min_time_ms`, and the oldest beyond `MAX_ENTRIES`.

        Return the time before which segments are no longer kept.
        """
        with self._open_table() as table:
            overflow = table.connection.execute(
                "SELECT last_time FROM segments WHERE id ="
                " (SELECT segment FROM entries ORDER BY time DESC LIMIT 1 OFFSET ?)",
                (MAX_ENTRIES - 1,),
            ).fetchone()
            min_time_ms = max(min_time_ms, overflow[0] if overflow else 0)
            expired = table.connection.execute("SELECT id FROM segments WHERE last_time < ?", (min_time_ms,))
            expired_ids = expired.fetchall()
        if expired_ids:
            with self._open_table(write=True) as table:
                table.connection.executemany("DELETE FROM entries WHERE segment = ?", expired_ids)
                table.connection.executemany("DELETE FROM segments WHERE id = ?", expired_ids)
            erase_journal(self._path)
        return min_time_ms

    def list_changed_segments(self, sequence: int) -> tuple[list[Segment], int]:
        """Return the segments that have changed since `sequence`, and the value for the next call."""
        with self._open_table() as table:
            statement = "SELECT id, sequence FROM segments WHERE sequence > ? ORDER BY sequence"
            rows = table.connection.execute(statement, (sequence,)).fetchall()
            segments = [segment for segment_id, _ in rows if (segment := table.get_segment(segment_id))]
        return segments, rows[-1][1] if rows else sequence

    def export_segment(self, segment_id: str) -> tuple[Segment, list[AuditEntry]] | None:
        """Return the segment's readable entries, with a digest of only those. None if there is none."""
        with self._open_table() as table:
            segment, entries = table.get_segment(segment_id), table.read_segment(segment_id)
        digest = compute_segment_digest((entry.entry_id, entry.is_anonymised) for entry in entries)
        return (segment._replace(digest=digest), entries) if segment and entries else None

    def import_segments(self, segments: Iterable[tuple[Segment, Sequence[AuditEntry]]]) -> None:
        """Merge other copies of segments. An anonymised entry replaces its original."""
        has_anonymised = False
        with self._open_table(write=True) as table:
            for (segment_id, last_time_ms, _), entries in segments:
                local = {entry.entry_id: entry.is_anonymised for entry in table.read_segment(segment_id)}
                for entry in entries:
                    if entry.is_anonymised > local.get(entry.entry_id, -1):
                        table.put_entry(entry, segment_id)
                        has_anonymised |= entry.is_anonymised
                table.touch_segment(segment_id, last_time_ms)
        if has_anonymised:
            erase_journal(self._path)

    def check_rows(self, repair: bool) -> tuple[list[int], list[str]]:
        """Return the numbers of the corrupt rows, which `repair` deletes, and SQLite's integrity errors."""
        corrupt_rows, last_row_id = [], 0
        statement = f"SELECT rowid, value FROM entries WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE_SIZE}"
        while True:
            with self._open_table() as table:
                if not (rows := table.connection.execute(statement, (last_row_id,)).fetchall()):
                    break
            corrupt_rows += [row_id for row_id, ciphertext in rows if not table.decrypt_entry(ciphertext)]
            last_row_id = rows[-1][0]
        with self._open_table(write=repair) as table:
            if repair:
                table.connection.executemany("DELETE FROM entries WHERE rowid = ?", zip(corrupt_rows))
            return corrupt_rows, list_integrity_errors(table.connection)

    @contextmanager
    def _open_table(self, write: bool = False) -> Iterator[AuditTable]:
        while True:
            if self._path.exists():
                with open_transaction(self._path, write) as connection:
                    if get_format_version(connection) == FORMAT_VERSION:
                        yield AuditTable(connection, self._cipher)
                        return
            self.migrate()


def _build_condition(table: AuditTable, query: AuditQuery) -> tuple[str, list[int | None]]:
    """Return an SQL condition and its parameters. Raises `InvalidTimeError`."""
    conditions, values = ["time NOT NULL"], []
    if query.person:
        conditions.append("(person = ? OR name = ?)")
        values += [table.hash_value(query.person), table.hash_value(fold_name(query.person))]
    for column, text in (("scanner", query.scanner), ("event", query.event), ("outcome", query.outcome)):
        if text:
            conditions.append(f"{column} = ?")
            values.append(table.hash_value(text))
    for comparison, text, is_end in ((">=", query.since, False), ("<=", query.until, True)):
        if text:
            conditions.append(f"time {comparison} ?")
            values.append(round(1000 * parse_time(text, is_end).timestamp()))
    return " AND ".join(conditions), values
