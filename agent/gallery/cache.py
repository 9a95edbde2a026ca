"""The gallery's templates in memory. Missing or outdated ones are rebuilt from their captures."""

import itertools
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from agent.errors import DecryptionError, StorageError
from agent.gallery.capture import CachedTemplate, CaptureMetadata, decode_png
from agent.gallery.catalog import Catalog
from agent.gallery.gallery import Gallery
from agent.gallery.store import CAPTURE_KIND, GalleryStore
from crossvein.calibration import threshold_for
from crossvein.errors import InputError, UnusableImage
from crossvein.index import Index
from crossvein.matchers.loader import load_matcher
from crossvein.recognition import Template, extract

log = logging.getLogger(__name__)

LOAD_BATCH_SIZE = 500
_REBUILD_BATCH_SIZE, _REBUILD_BATCH_S = 100, 0.3


class Reference(NamedTuple):
    capture_id: str
    metadata: CaptureMetadata
    template: Template
    """Valid only as a reference, not as a probe."""


@dataclass(frozen=True)
class ReferenceSet:
    references: Sequence[Reference]

    @cached_property
    def index(self) -> Index:
        return Index(reference.template for reference in self.references)

    def search(self, probe: Template) -> list[tuple[float, Reference]]:
        """Return the candidates with their scores, in descending order."""
        candidates = self.index.search(probe) if self.references else []
        return [(candidate.score, self.references[candidate.index]) for candidate in candidates]

    def find_duplicates(
        self, probe: Template, false_accept_rate: float, is_own: Callable[[CaptureMetadata], bool]
    ) -> list[Reference]:
        """Return the references that a scanner would match with `probe`, except those that are `is_own`."""
        threshold = threshold_for(len(self.references), false_accept_rate)
        matches = (reference for score, reference in self.search(probe) if score >= threshold)
        return [reference for reference in matches if not is_own(reference.metadata)]


class GalleryCache:
    """Not thread-safe, except for `rebuild_templates`. Raises `InputError` if `matcher` is not calibrated."""

    def __init__(self, gallery: Gallery, matcher: str) -> None:
        self.gallery, self.matcher, self._matcher = gallery, matcher, load_matcher(matcher)
        self._matcher.get_calibration()
        self.unusable_captures: set[str] = set()
        self._templates: dict[str, Template] = {}
        self._unloaded = OrderedDict.fromkeys(gallery.catalog.captures)
        self._missing = OrderedDict[str, None]()
        self._reference_set: ReferenceSet | None = None
        gallery.catalog.subscribe(self._handle_change)

    @property
    def catalog(self) -> Catalog:
        return self.gallery.catalog

    @property
    def pending_count(self) -> int:
        """The number of captures that cannot be matched yet."""
        return len(self._unloaded) + len(self._missing)

    def get_references(self, person_id: str | None = None) -> ReferenceSet:
        """Return the loaded references of enrolled people, or of `person_id` alone."""
        if person_id is not None:
            return self._collect_references(self.catalog.captures_by_person[person_id])
        self._reference_set = self._reference_set or self._collect_references(self._templates)
        return self._reference_set

    def load_all(self, on_progress: Callable[[int], None] = lambda _: None) -> None:
        """Load or rebuild every template. `on_progress` gets `pending_count` before each rebuilt batch."""
        while self.load_cached():
            pass
        while capture_ids := self.list_missing():
            on_progress(self.pending_count)
            self.add_templates(self.rebuild_templates(capture_ids))
        if self.load_cached() or self.pending_count:
            self.load_all(on_progress)

    def load_cached(self) -> bool:
        """Refresh the catalog, and load one batch of cached templates. Return whether more remain."""
        with self.gallery.open_store() as store:
            self.catalog.refresh(store)
            for capture_id in list(itertools.islice(self._unloaded, LOAD_BATCH_SIZE)):
                try:
                    self.add_templates({capture_id: self.read_template(store, capture_id)})
                except LookupError:
                    self._missing[capture_id] = self._unloaded.pop(capture_id)
        return bool(self._unloaded)

    def load_person(self, person_id: str) -> None:
        """Load or rebuild this person's templates now."""
        own_ids = self.catalog.captures_by_person[person_id]
        while pending_ids := [key for key in own_ids if key in self._unloaded or key in self._missing]:
            self.add_templates(self.rebuild_templates(pending_ids))

    def list_missing(self) -> list[str]:
        """Return the next captures for `rebuild_templates`."""
        return list(itertools.islice(self._missing, _REBUILD_BATCH_SIZE))

    def rebuild_templates(self, capture_ids: Iterable[str]) -> dict[str, Template | None]:
        """Extract and cache the templates of as many of `capture_ids` as fit a short time. Thread-safe.

        None stands for an unusable capture. Pass the result to `add_templates`.
        """
        deadline, templates, extracted = time.monotonic() + _REBUILD_BATCH_S, {}, {}
        for capture_id in capture_ids:
            templates[capture_id], cached_template = self._rebuild_template(capture_id)
            if cached_template:
                extracted[capture_id] = cached_template
            if time.monotonic() > deadline:
                break
        try:
            if extracted:
                with self.gallery.open_store(write=True) as store:
                    for capture_id, cached_template in extracted.items():
                        store.put_template(capture_id, cached_template)
        except StorageError as error:
            log.warning("templates cannot be cached: %s", error)
        return templates

    def add_templates(self, templates: Mapping[str, Template | None]) -> None:
        for capture_id, template in templates.items():
            if capture_id in self._unloaded or capture_id in self._missing:
                self._discard_capture(capture_id)
                if template:
                    features = self._matcher.reduce_to_reference(template.features)
                    self._templates[capture_id] = replace(template, features=features)
                else:
                    self.unusable_captures.add(capture_id)

    def read_template(self, store: GalleryStore, capture_id: str) -> Template | None:
        """Return the whole cached template, or None for an unusable capture.

        Raises `LookupError` if it is absent, corrupt, or of another version.
        """
        cached = store.get_template(capture_id, self.matcher)
        if cached is None or cached.version != self._matcher.version:
            raise LookupError(capture_id)
        try:
            template = Template.from_bytes(cached.data) if cached.data else None
        except InputError:
            raise LookupError(capture_id) from None
        if template and (template.matcher, template.version) != cached[:2]:
            raise LookupError(capture_id)
        return template

    def _rebuild_template(self, capture_id: str) -> tuple[Template | None, CachedTemplate | None]:
        try:
            with self.gallery.open_store() as store:
                try:
                    return self.read_template(store, capture_id), None
                except LookupError:
                    capture = store.read_capture(capture_id)
        except DecryptionError as error:
            log.warning("%s", error)
            return None, None
        if capture is None:
            return None, None
        try:
            template = extract(decode_png(capture.png), self.matcher, capture.metadata.profile)
        except (UnusableImage, ValueError) as error:
            log.warning("capture %s is kept, but %s cannot use it: %s", capture_id, self.matcher, error)
            template = None
        return template, CachedTemplate(
            self.matcher, self._matcher.version, template.to_bytes() if template else b""
        )

    def _collect_references(self, capture_ids: Iterable[str]) -> ReferenceSet:
        captures, people = self.catalog.captures, self.catalog.people
        return ReferenceSet(
            [
                Reference(capture_id, captures[capture_id], self._templates[capture_id])
                for capture_id in capture_ids
                if capture_id in self._templates and captures[capture_id].person_id in people
            ]
        )

    def _handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:
        if kind == CAPTURE_KIND:
            self._discard_capture(key)
            if new_value:
                self._unloaded[key] = None
        elif getattr(old_value, "is_enrolled", False) != getattr(new_value, "is_enrolled", False):
            self._reference_set = None

    def _discard_capture(self, capture_id: str) -> None:
        for collection in (self._templates, self._unloaded, self._missing):
            collection.pop(capture_id, None)
        self.unusable_captures.discard(capture_id)
        self._reference_set = None
