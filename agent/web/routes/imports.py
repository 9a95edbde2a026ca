"""Imports of people: an upload is checked by a dry run, and stored when it is committed."""

import asyncio
import contextlib
import logging
import secrets
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote

from aiohttp import BodyPartReader, web
from cachetools import FIFOCache

from agent.gallery.worker import GalleryWorker
from agent.messages.people import ImportReport
from agent.web.accounts import Role
from agent.web.endpoint import ApiError, Endpoint, RequestModel, get_actor, parse_query, start_task
from crossvein.errors import InputError

log = logging.getLogger(__name__)

MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES = 2 << 30, 50_000
_MAX_PATH_DEPTH, MAX_OPEN_IMPORTS, _MAX_IMPORTS = 16, 3, 100
_COMMIT_TIMEOUT_S = 15 * 60
_CHUNK_BYTES = 1 << 18


@dataclass
class _Import:
    add_finger: bool
    id: str = field(default_factory=secrets.token_hex)
    state: Literal["checking", "checked", "storing", "stored", "failed"] = "checking"
    done: int = 0
    total: int = 0
    report: ImportReport | None = None
    message: str | None = None


class _UploadQuery(RequestModel):
    add_finger: bool = False


class ImportRoutes:
    def __init__(self, gallery: GalleryWorker, tasks: set[asyncio.Task[None]]) -> None:
        self._gallery, self._tasks = gallery, tasks
        self._imports = FIFOCache[str, _Import](_MAX_IMPORTS)
        self._commit_actors: dict[str, asyncio.Future[str | None]] = {}
        """By id of each import that still has its files: who committed it, or None if it was discarded."""

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "imports", Role.RECEPTIONIST, self._upload_files),
            Endpoint("GET", "imports/{id}", Role.RECEPTIONIST, self._get_import),
            Endpoint("POST", "imports/{id}/commit", Role.RECEPTIONIST, self._commit_import),
            Endpoint("DELETE", "imports/{id}", Role.RECEPTIONIST, self._discard_import),
        ]

    async def _upload_files(self, request: web.Request) -> _Import:
        """Accept a multipart body whose file names are percent-encoded relative paths."""
        if len(self._commit_actors) >= MAX_OPEN_IMPORTS:
            # An upload that was checked but never confirmed has probably been abandoned.
            if not (oldest := next((job for job in self._imports.values() if job.state == "checked"), None)):
                raise ApiError(
                    HTTPStatus.CONFLICT, f"{MAX_OPEN_IMPORTS} imports are running: try again later"
                )
            self._abort_import(oldest, "newer uploads have replaced it")
        with contextlib.ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crossvein-import-")))
            job = _Import(parse_query(request, _UploadQuery).add_finger)
            csv_path = _select_csv(await _save_files(request, directory))
            self._imports[job.id] = job
            self._commit_actors[job.id] = asyncio.get_running_loop().create_future()
            start_task(self._tasks, self._run_import(job, csv_path, get_actor(request), stack.pop_all()))
        return job

    async def _get_import(self, request: web.Request) -> _Import:
        if not (job := self._imports.get(request.match_info["id"])):
            raise ApiError(HTTPStatus.NOT_FOUND, "the scanner has no record of this import")
        return job

    async def _commit_import(self, request: web.Request) -> _Import:
        job = await self._get_import(request)
        if job.state == "checked":
            job.state, job.done = "storing", 0
            self._commit_actors[job.id].set_result(get_actor(request))
        return job

    async def _discard_import(self, request: web.Request) -> None:
        job = await self._get_import(request)
        if job.state != "checked":
            raise ApiError(HTTPStatus.CONFLICT, f"an import in the state {job.state} cannot be discarded")
        self._abort_import(job, "the upload was discarded")

    def _abort_import(self, job: _Import, message: str) -> None:
        job.state, job.message = "failed", message
        self._commit_actors[job.id].set_result(None)

    async def _run_import(
        self, job: _Import, csv_path: Path, actor: str, files: contextlib.ExitStack
    ) -> None:
        def record_progress(done: int, total: int) -> None:
            job.done, job.total = done, total

        import_people = partial(
            self._gallery.import_people, csv_path, on_progress=record_progress, add_finger=job.add_finger
        )
        try:
            job.report = await import_people(actor, dry_run=True)
            job.state = "failed" if job.report.errors else "checked"
            if job.state == "checked" and (commit_actor := await self._wait_for_commit(job)):
                job.report = await import_people(commit_actor)
                job.state = "stored" if job.report.stored else "failed"
        except InputError as error:
            job.state, job.message = "failed", str(error).replace(f"{csv_path.parent}/", "")
        except Exception:
            log.exception("the import failed")
            job.state, job.message = "failed", "the scanner failed: see its log"
        finally:
            del self._commit_actors[job.id]
            await asyncio.to_thread(files.close)

    async def _wait_for_commit(self, job: _Import) -> str | None:
        commit_actor = self._commit_actors[job.id]
        await asyncio.wait([commit_actor], timeout=_COMMIT_TIMEOUT_S)
        if commit_actor.done():
            return commit_actor.result()
        job.state, job.message = "failed", f"it was not confirmed within {_COMMIT_TIMEOUT_S // 60} minutes"
        return None


async def _save_files(request: web.Request, directory: Path) -> list[Path]:
    # The temporary directory may be in RAM, or share its disk with the gallery.
    max_bytes = min(MAX_UPLOAD_BYTES, shutil.disk_usage(directory).free // 2)
    if request.content_type != "multipart/form-data" or request.content_length is None:
        raise ApiError(HTTPStatus.BAD_REQUEST, "send the files as multipart/form-data, with a Content-Length")
    size_error = ApiError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"an upload has at most {max_bytes >> 20} MiB in {MAX_UPLOAD_FILES} files: split it, or use"
        " `crossvein people import`",
    )
    if request.content_length > max_bytes:
        raise size_error
    paths: list[Path] = []
    try:
        async for part in await request.multipart():
            if not (isinstance(part, BodyPartReader) and part.filename):
                raise ValueError("a part has no file name")
            paths.append(directory / _parse_relative_path(part.filename))
            while True:
                chunk = await part.read_chunk(_CHUNK_BYTES)
                # A compressed body is larger than its Content-Length.
                if (max_bytes := max_bytes - len(chunk)) < 0 or len(paths) > MAX_UPLOAD_FILES:
                    raise size_error
                await asyncio.to_thread(_append_chunk, paths[-1], chunk)
                if part.at_eof():
                    break
    except ValueError as error:
        raise ApiError(HTTPStatus.BAD_REQUEST, f"the upload is malformed: {error}") from None
    return paths


def _parse_relative_path(file_name: str) -> PurePosixPath:
    path = PurePosixPath(unquote(file_name))
    if path.is_absolute() or ".." in path.parts or not 0 < len(path.parts) <= _MAX_PATH_DEPTH:
        raise ValueError(f"{path} is not a relative path of at most {_MAX_PATH_DEPTH} components")
    return path


def _append_chunk(path: Path, chunk: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(chunk)
    except OSError as error:
        raise InputError(f"{path.name} cannot be stored: {error.strerror}") from None


def _select_csv(paths: list[Path]) -> Path:
    if duplicate := next((path for path, count in Counter(paths).items() if count > 1), None):
        raise InputError(f"the upload has {duplicate.name} twice")
    for suffixes in ((".csv", ".tsv"), (".txt",)):
        match [path for path in paths if path.suffix.lower() in suffixes]:
            case [path]:
                return path
            case [first, second, *_]:
                raise InputError(f"the upload has several tables, such as {first.name} and {second.name}")
    raise InputError("the upload has no CSV file: save the spreadsheet as CSV UTF-8, and include it")
