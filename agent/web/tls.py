"""The console's TLS certificate: the operator's own, or a self-signed one in the data directory."""

import ipaddress
import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from agent.config import Config
from agent.storage.atomic_file import write_atomic
from crossvein.errors import InputError

SELF_SIGNED_FILE = "page-tls.pem"
# Apple's clients reject a certificate that is valid for more than 825 days.
_LIFETIME, _RENEWAL_MARGIN = timedelta(days=820), timedelta(days=180)


def create_tls_context(config: Config) -> ssl.SSLContext | None:
    """Return the server's context, or None for plain HTTP. Raises `InputError` for an unusable file."""
    if not (path := _get_certificate_path(config)):
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        if not config.page.cert_file and _needs_renewal(path):
            write_atomic(path, _create_self_signed_pem(config.page.host))
        # Without a password, OpenSSL would prompt for an encrypted key's.
        context.load_cert_chain(path, config.page.key_file, password="")
    except (OSError, ValueError) as error:
        raise InputError(
            f"the page needs a PEM certificate in {path} and its unencrypted key in"
            f" {config.page.key_file or 'the same file'}: {error}"
        ) from None
    return context


def get_certificate_fingerprint(config: Config) -> str | None:
    """Return the certificate's SHA-256 fingerprint as browsers show it, or None for plain HTTP."""
    path = _get_certificate_path(config)
    return _load_certificate(path).fingerprint(hashes.SHA256()).hex(":").upper() if path else None


def list_host_names() -> list[str]:
    """Return this computer's mDNS name and its plain host name."""
    name = socket.gethostname().partition(".")[0]
    return [f"{name}.local", name]


def _get_certificate_path(config: Config) -> Path | None:
    return config.page.cert_file or (config.data / SELF_SIGNED_FILE if config.page.tls else None)


def _load_certificate(path: Path) -> x509.Certificate:
    return x509.load_pem_x509_certificate(path.read_bytes())


def _needs_renewal(path: Path) -> bool:
    return (
        not path.exists() or _load_certificate(path).not_valid_after_utc < datetime.now(UTC) + _RENEWAL_MARGIN
    )


def _create_self_signed_pem(host: str) -> bytes:
    key, not_before = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC) - timedelta(days=1)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "crossvein")])
    hosts = dict.fromkeys([*list_host_names(), "localhost", "127.0.0.1", "::1", host])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(not_before)
        .not_valid_after(not_before + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(_parse_general_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM) + key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _parse_general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
