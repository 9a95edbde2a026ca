"""Joining and leaving a site, and following its key rotations."""

import codecs
import contextlib
from pathlib import Path

import jwt
from pydantic import BaseModel, ValidationError

from agent.config import Config, load_config
from agent.gallery.gallery import Gallery
from agent.gallery.membership import Membership as Membership
from agent.gallery.site_settings import DEFAULT_RETENTION_DAYS, RETENTION_KEY, get_retention_days
from agent.gallery.store import AWAITED, MEMBER, SETTING, GalleryStore
from agent.storage.cipher import Cipher
from crossvein.errors import InputError

_MAX_KEY_FILE_BYTES = 1 << 22


def load_operator_public_key(membership: Membership) -> jwt.Key:
    return jwt.Key.load(membership.operator, "EdDSA")


def apply_key_rotation(membership: Membership, announcement: bytes) -> Membership | None:
    """Return `membership` with the key of an authentic, newer `announcement`; None if that excludes it."""
    with contextlib.suppress(jwt.InvalidTokenError):
        claims = jwt.decode(announcement, load_operator_public_key(membership), audience=membership.prefix)
        if claims["epoch"] > membership.epoch:
            cipher = Cipher(bytes.fromhex(membership.secret))
            if (ciphertext := claims["keys"].get(cipher.compute_hmac(str(claims["epoch"])))) is None:
                return None
            key = cipher.decrypt(bytes.fromhex(ciphertext), "site key").hex()
            return membership.model_copy(
                update={"epoch": claims["epoch"], "key": key, "announcement": announcement.decode()}
            )
    return membership


def read_key_file[Model: BaseModel](model: type[Model], path: Path, description: str) -> Model:
    with path.open("rb") as file, contextlib.suppress(ValidationError):
        return model.model_validate_json(file.read(_MAX_KEY_FILE_BYTES).removeprefix(codecs.BOM_UTF8))
    raise InputError(f"{path}: not {description}")


def load_membership(data_directory: Path) -> Membership | None:
    return Gallery(data_directory).load_membership()


def resolve_broker(config: Config, option: str | None, site_broker: str | None = None) -> Config:
    """Return `config` with the broker of the command line, or else its own, or else the site's.

    `site_broker` defaults to that of the data directory's membership.
    """
    broker = option or config.mqtt.broker or site_broker
    if not broker and (membership := load_membership(config.data)):
        broker = membership.broker
    return config.apply_overrides(mqtt={"broker": broker})


def load_operator_config(config_file: Path | None, option: str | None, site_broker: str | None) -> Config:
    return resolve_broker(load_config(config_file, None), option, site_broker)


def join_site(data_directory: Path, membership: Membership, scanner_id: str | None = None) -> list[str]:
    """Store `membership`, creating the gallery if it is missing, and return notes for the operator."""
    gallery, notes = Gallery(data_directory, scanner_id or membership.name).create(replaces_lost=True), []
    with gallery.edit("operator") as transaction:
        catalog, previous = transaction.catalog, transaction.catalog.membership
        if {catalog.site, *catalog.awaited_captures} - {
            None,
            membership.site,
        } and catalog.site != membership.site:
            raise InputError("this gallery belongs to another site; run `crossvein site leave` first")
        if previous and previous.epoch > membership.epoch:
            raise InputError("this invitation is older than the key that the scanner has")
        # Shared with the site, a short period would delete the site's audit entries.
        if not previous and (days := get_retention_days(catalog.settings)) < DEFAULT_RETENTION_DAYS:
            transaction.store.delete_fact(SETTING, RETENTION_KEY)
            notes.append(f"The site's audit retention period replaces this scanner's {days} days.")
        transaction.store.put_membership(membership)
        transaction.record_event("site", outcome=f"holds key {membership.epoch}")
    return notes


def leave_site(gallery: Gallery) -> None:
    """Stop replicating, and stop waiting for the site of any restored backup."""
    with gallery.edit("command") as transaction:
        store, catalog = transaction.store, transaction.catalog
        for site in filter(None, (*catalog.awaited_captures, catalog.site)):
            store.put_former_site(site)
            store.delete_fact(AWAITED, site)
        _delete_member_reports(store)
        store.put_membership(None)
        transaction.record_event("site", outcome="left")


def _delete_member_reports(store: GalleryStore) -> None:
    for name in store.read_facts(MEMBER)[0]:
        store.delete_fact(MEMBER, name)
