"""Enrols simulated samples, and operates on a data directory in this process."""

import sqlite3
from contextlib import closing
from functools import cache

from agent.access.authenticator import Authenticator
from agent.config import Config
from agent.gallery import people
from agent.gallery.cache import GalleryCache
from agent.gallery.capture import CaptureMetadata, CaptureSource, SerializedCapture
from agent.gallery.commands import execute_command
from agent.gallery.enrolment import EnrolmentSample, enroll_finger, resolve_target, store_person
from agent.gallery.gallery import Gallery
from agent.gallery.person_state import generate_id
from agent.messages.audit import AuditQuery
from agent.messages.decision import format_timestamp
from agent.messages.requests import Operation
from tests.support.samples import render_sample

PASSPHRASE = "a long passphrase"


@cache
def create_sample(person, sample=0):
    return EnrolmentSample.from_image(f"sample {sample}", render_sample(person, sample), "elastic")


def open_cache(data_directory, matcher="elastic"):
    """Return a loaded cache of the gallery, which is created if it is missing."""
    gallery_cache = GalleryCache(Gallery(data_directory).create(), matcher)
    gallery_cache.load_all()
    return gallery_cache


def enroll_samples(data_directory, name, person, samples=(0, 1, 2), finger="index", origin="file", **claims):
    """Enrol the simulated `person`, a number, as `name`. Return the finger's capture count."""
    operation = Operation(verb="enroll", person=name, finger=finger, **claims)
    enrolment_samples = [create_sample(person, sample) for sample in samples]
    gallery_cache = open_cache(data_directory)
    return enroll_finger(gallery_cache, operation, enrolment_samples, CaptureSource(origin)).capture_count


def run_operation(data_directory, verb, person=None, **claims):
    operation = Operation(verb=verb, person=person, **claims)
    return execute_command(Gallery(data_directory), "elastic", operation, "command")


def set_groups(data_directory, person, groups):
    return run_operation(data_directory, "groups", person, groups=groups)


def list_people(data_directory):
    gallery = Gallery(data_directory)
    return people.list_people(gallery, "elastic").people if gallery.exists() else []


def get_person(data_directory, person):
    return run_operation(data_directory, "show", person).person


def count_captures(data_directory):
    """Return each name's number of captures."""
    return {summary.person: summary.captures for summary in list_people(data_directory)}


def load_images(data_directory):
    gallery = Gallery(data_directory)
    return [gallery.load_capture(capture_id)[0] for capture_id in gallery.load_catalog().captures]


def read_audit(data_directory, **query):
    return list(Gallery(data_directory).open_audit_log().iterate_entries(AuditQuery(**query)))


def authenticate_image(config, image, claimed_person=None, **options):
    gallery_cache = GalleryCache(Gallery.from_config(config).create(), config.recognition.matcher)
    gallery_cache.load_all()
    return Authenticator(config, **options).authenticate_image(gallery_cache, image, claimed_person)


def identify_person(data_directory, person):
    """Present a new sample of the simulated `person`; return the admitted name, or the denial reason."""
    result = authenticate_image(Config(data=data_directory), render_sample(person, 3))
    return result.person or result.reason


def store_placeholder(transaction, operation):
    """Enrol without a matcher: the capture is not an image. Return the ids of the person and the capture."""
    target, capture_id = resolve_target(transaction.catalog, operation), generate_id()
    store_person(transaction, target, operation)
    metadata = CaptureMetadata(target.person_id, target.finger, format_timestamp(), CaptureSource())
    transaction.add_capture(SerializedCapture(capture_id, metadata, capture_id.encode()))
    return target.person_id, capture_id


def enroll_placeholders(data_directory, *names, **claims):
    """Enrol each of `names` with `store_placeholder`, and return the last person's id."""
    with Gallery(data_directory).create().edit("command") as transaction:
        ids = [
            store_placeholder(transaction, Operation(verb="enroll", person=name, **claims)) for name in names
        ]
    return ids[-1][0]


def execute_sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def flip_bit(path, table, column, condition="1"):
    """Corrupt `column` in the first row of `table` that meets `condition`."""
    ((row_id, value),) = execute_sql(
        path, f"SELECT rowid, {column} FROM {table} WHERE {condition} ORDER BY rowid LIMIT 1"
    )
    corrupt_value = value[:20] + bytes([value[20] ^ 1]) + value[21:]
    execute_sql(path, f"UPDATE {table} SET {column} = ? WHERE rowid = ?", corrupt_value, row_id)
