import hashlib
import socket
import ssl

import pytest
from playwright.sync_api import expect

from agent.web.tls import SELF_SIGNED_FILE, create_tls_context, get_certificate_fingerprint
from crossvein.errors import InputError
from tests.support.console import PASSWORD, ConsoleAgent, invoke_cli


@pytest.fixture
def tls_config(config):
    return config.apply_overrides(page={"tls": True})


def test_password_is_accepted_over_tls_at_a_host_name(tls_config, page):
    with ConsoleAgent(tls_config) as agent:
        agent.tls_context = ssl.create_default_context(cafile=tls_config.data / SELF_SIGNED_FILE)
        agent.add_account("desk-1", "viewer")
        page.goto(agent.base_url.replace("127.0.0.1", "scanner.test"))
        page.get_by_label("Account").fill("desk-1")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Decisions")).to_be_visible()
        with (
            socket.create_connection(("127.0.0.1", agent.port)) as connection,
            agent.tls_context.wrap_socket(connection, server_hostname="localhost") as tls_connection,
        ):
            fingerprint = hashlib.sha256(tls_connection.getpeercert(True)).digest().hex(":").upper()
        (tls_config.data / "crossvein.toml").write_text("page.tls = true")
        assert fingerprint in invoke_cli("page", "--data", tls_config.data).stderr


def test_self_signed_certificate_survives_a_restart(tls_config):
    create_tls_context(tls_config)
    fingerprint = get_certificate_fingerprint(tls_config)
    create_tls_context(tls_config)
    assert get_certificate_fingerprint(tls_config) == fingerprint


def test_own_certificate_and_key_are_loaded(config, tls_config, tmp_path):
    create_tls_context(tls_config)
    certificate, separator, key = (
        (tls_config.data / SELF_SIGNED_FILE).read_text().partition("-----BEGIN PRIV")
    )
    paths = {"cert_file": tmp_path / "cert.pem", "key_file": tmp_path / "key.pem"}
    paths["cert_file"].write_text(certificate)
    paths["key_file"].write_text(separator + key)
    assert isinstance(create_tls_context(config.apply_overrides(page=paths)), ssl.SSLContext)


def test_unusable_certificate_is_named(config, tmp_path):
    (tmp_path / "cert.pem").write_text("not a certificate")
    with pytest.raises(InputError, match=r"cert\.pem"):
        create_tls_context(config.apply_overrides(page={"cert_file": tmp_path / "cert.pem"}))
