"""A stored capture's metadata, and its serialised form in backups and on the broker."""

import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import TypeAdapter

from agent.errors import StorageError
from crossvein.profile import Profile

if TYPE_CHECKING:
    from crossvein.arrays import Array


@dataclass(frozen=True, slots=True)
class CaptureSource:
    """The scanner that took a capture."""

    origin: str = "file"
    model: str | None = None
    profile: dict[str, Any] = field(default_factory=dict)
    simulation_key: str | None = None
    """The name from which the simulator generated the finger. It survives a rename."""


@dataclass(frozen=True, slots=True)
class CaptureMetadata:
    person_id: str
    finger: str
    enrolled_at: str
    scanner: CaptureSource
    legacy_name: str | None = None
    """The name under which release 0.1 stored this capture, if it did."""

    @property
    def profile(self) -> Profile:
        return Profile(**self.scanner.profile)

    @property
    def simulation_key(self) -> str | None:
        return (
            (self.scanner.simulation_key or self.legacy_name) if self.scanner.origin == "simulated" else None
        )


METADATA_ADAPTER = TypeAdapter(CaptureMetadata)


class CachedTemplate(NamedTuple):
    matcher: str
    version: str
    data: bytes
    """Empty if this matcher cannot use the capture."""


@dataclass(frozen=True)
class SerializedCapture:
    """A capture in transit. Its template spares the extraction to a receiver with the same version."""

    capture_id: str
    metadata: CaptureMetadata
    png: bytes
    template: CachedTemplate | None = None

    def to_bytes(self) -> bytes:
        return pack_capture(_HEADER_ADAPTER, self, self.metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> SerializedCapture:
        """Raises `ValueError` if `data` is malformed."""
        return cls(*unpack_capture(_HEADER_ADAPTER, data))


type CaptureHeader[Label] = tuple[str, Label, str, str, int]
"""The capture's id and label, its template's matcher and version, and the length of its PNG."""

_HEADER_ADAPTER = TypeAdapter[CaptureHeader[CaptureMetadata]](CaptureHeader[CaptureMetadata])


def pack_capture[Label](
    adapter: TypeAdapter[CaptureHeader[Label]], capture: SerializedCapture, label: Label
) -> bytes:
    """Return a line of JSON, the PNG and the template."""
    matcher, version, template = capture.template or ("", "", b"")
    header = adapter.dump_json((capture.capture_id, label, matcher, version, len(capture.png)))
    return b"".join((header, b"\n", capture.png, template))


def unpack_capture[Label](
    adapter: TypeAdapter[CaptureHeader[Label]], data: bytes
) -> tuple[str, Label, bytes, CachedTemplate | None]:
    header, _, body = data.partition(b"\n")
    capture_id, label, matcher, version, png_bytes = adapter.validate_json(header)
    template = CachedTemplate(matcher, version, body[png_bytes:])
    return capture_id, label, body[:png_bytes], template if template.data else None


def encode_png(image: Array) -> bytes:
    from PIL import Image

    Image.fromarray(image).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def decode_png(png: bytes) -> Array:
    import numpy as np
    from PIL import Image

    try:
        return np.array(Image.open(io.BytesIO(png), formats=["PNG"]))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise StorageError(f"a capture is not a valid PNG: {error}") from None
