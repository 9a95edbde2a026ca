"""A broker's address."""

from typing import NamedTuple
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class BrokerAddress(NamedTuple):
    host: str
    port: int
    tls: bool = False

    @classmethod
    def parse(cls, url: str) -> BrokerAddress:
        """Parse `mqtt://HOST:PORT` or `mqtts://HOST:PORT`, or a bare host. Raises `ValueError`."""
        if "@" in url:
            raise ValueError("a broker's address cannot hold a password; set mqtt.username and password_file")
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        if (
            parts.scheme not in _DEFAULT_PORTS
            or not parts.hostname
            or parts.port == 0
            or parts.path.strip("/")
            or parts.query
        ):
            raise ValueError("write the broker as mqtt://HOST:PORT or mqtts://HOST:PORT")
        parts.hostname.encode("idna")
        return cls(parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme], parts.scheme == "mqtts")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"
