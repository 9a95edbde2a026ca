"""Everything that is held about one person, as a ZIP archive."""

import io
import json
import zipfile

from agent.audit.csv_export import write_csv_file
from agent.errors import DecryptionError
from agent.gallery.capture import METADATA_ADAPTER
from agent.gallery.gallery import Gallery
from agent.messages.audit import AuditQuery
from agent.messages.people import PersonSummary


def export_person(gallery: Gallery, summary: PersonSummary, actor: str) -> bytes:
    """Return an archive of `person.json`, `audit.csv` and each capture's PNG, and audit the export."""
    with gallery.edit(actor) as transaction:
        transaction.record_event("export", gallery.catalog.people.get(summary.person_id))
    captures = []
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, capture_id in enumerate(gallery.catalog.captures_by_person[summary.person_id], 1):
            metadata = METADATA_ADAPTER.dump_python(gallery.catalog.captures[capture_id], exclude_none=True)
            try:
                with gallery.open_store() as store:
                    png = store.get_png(capture_id)
            except DecryptionError:
                png = None
            # A finger's name is users' text, so it stays out of the path.
            file_name = f"captures/{number}.png"
            if png:
                archive.writestr(file_name, png, zipfile.ZIP_STORED)
            captures.append({"id": capture_id, "file": file_name if png else None, **metadata})
        description = summary.model_dump(exclude={"revision"}) | {"captures": captures}
        archive.writestr("person.json", json.dumps(description, indent=1, ensure_ascii=False))
        with archive.open("audit.csv", "w") as file:
            write_csv_file(
                gallery.open_audit_log().iterate_entries(AuditQuery(person=summary.person_id)), file
            )
    return buffer.getvalue()
