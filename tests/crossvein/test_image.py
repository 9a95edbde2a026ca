import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from crossvein import InputError, compare, extract, read_image
from crossvein.image import convert_to_grey, downscale_sample, is_image_file, normalize_intensity
from tests.support.samples import render_sample

GREY = cv2.resize(np.random.default_rng(0).integers(20, 250, (6, 8), np.uint8), (64, 48))


def create_pillow_writer(mode, image_format, **options):
    return lambda grey, path: Image.fromarray(grey).convert(mode).save(path, image_format, **options)


def create_opencv_writer(suffix, dtype, scale, channel_count, *options):
    def write(grey, path):
        pixels = np.dstack([grey.astype(dtype) * scale] * channel_count)
        path.write_bytes(cv2.imencode(suffix, pixels, options)[1].tobytes())

    return write


def create_tiff_writer(dtype, channel_count=1, planarconfig="contig", **options):
    def write(grey, path):
        planes = [(grey / 255 if np.dtype(dtype).kind == "f" else grey).astype(dtype)] * channel_count
        has_alpha = channel_count in (2, 4)
        if has_alpha:
            planes[-1] = np.full(grey.shape, 255, dtype)
        tifffile.imwrite(
            path,
            np.stack(planes, axis=0 if planarconfig == "separate" else 2).squeeze(),
            photometric="rgb" if channel_count > 2 else "minisblack",
            planarconfig=planarconfig if channel_count > 1 else None,
            extrasamples=["unassalpha"] if has_alpha else None,
            **options,
        )

    return write


def write_10_bit_pgm(grey, path):
    header = b"P5 %d %d 1023\n" % grey.shape[::-1]
    path.write_bytes(header + (grey.astype(np.uint16) * 4).astype(">u2").tobytes())


def write_inverted_tiff(grey, path):
    tifffile.imwrite(path, 65535 - grey.astype(np.uint16) * 257, photometric="miniswhite")


LZW = (cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_LZW)
WRITERS = {
    **{f"png {mode}": create_pillow_writer(mode, "PNG") for mode in ("L", "LA", "P", "RGB", "RGBA")},
    **{f"bmp {mode}": create_pillow_writer(mode, "BMP") for mode in ("L", "RGB")},
    **{f"tiff {mode}": create_pillow_writer(mode, "TIFF") for mode in ("L", "F", "I", "CMYK")},
    **{f"tiff lzw {mode}": create_pillow_writer(mode, "TIFF", compression="tiff_lzw") for mode in "LFI"},
    **{
        f"{image_format.lower()} {mode}": create_pillow_writer(mode, image_format, quality=98)
        for image_format in ("JPEG", "WEBP", "AVIF", "JPEG2000", "GIF")
        for mode in ("L", "RGB")
    },
    "pgm": create_pillow_writer("L", "PPM"),
    "pfm": create_pillow_writer("F", "PPM"),
    "pgm 10 bits": write_10_bit_pgm,
    **{
        f"{suffix} x{scale} {channel_count}": create_opencv_writer(suffix, np.uint16, scale, channel_count)
        for suffix in (".png", ".tiff", ".pnm")
        for scale in (4, 16, 257)
        for channel_count in (1, 3)
    },
    **{
        f"tiff {dtype} {channel_count} {layout}": create_tiff_writer(dtype, channel_count, layout)
        for dtype in ("uint8", "uint16", "int16", "uint32", "int64", "float16", "float32", "float64")
        for channel_count in (1, 2, 3, 4)
        for layout in ("contig", "separate")
    },
    "tiff lzw rgb float": create_opencv_writer(".tiff", np.float32, 1 / 255, 3, *LZW),
    "tiff big-endian": create_tiff_writer("float32", 3, byteorder=">"),
    "tiff deflate tiled": create_tiff_writer("float32", 3, compression="zlib", tile=(16, 16)),
    "tiff miniswhite": write_inverted_tiff,
    "bigtiff": create_tiff_writer("float32", 3, bigtiff=True),
}


@pytest.mark.parametrize("encoding", WRITERS)
def test_each_encoding_decodes_to_the_same_intensities(encoding, tmp_path):
    path = tmp_path / "手指 no suffix"
    WRITERS[encoding](GREY, path)
    assert is_image_file(path)
    tolerance = 0.025 if encoding.split()[0] in ("jpeg", "webp", "avif") else 0.005
    np.testing.assert_allclose(normalize_intensity(read_image(path)), GREY / 255, atol=tolerance)


@pytest.mark.parametrize("encoding", ["jpeg L", ".png x4 3", "tiff float32 3 contig"])
def test_the_encoding_does_not_change_the_score(encoding, tmp_path):
    WRITERS[encoding](render_sample(1, 1), tmp_path / "probe")
    reference = extract(render_sample(1, 0))
    expected = compare(reference, extract(render_sample(1, 1)))
    actual = compare(reference, extract(read_image(tmp_path / "probe")))
    assert actual.match
    assert actual.score == pytest.approx(expected.score, rel=0.15 if "jpeg" in encoding else 0.03)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_high_depth_colour_channels_are_weighted_in_rgb_order(suffix, tmp_path):
    cv2.imwrite(str(tmp_path / f"red{suffix}"), np.full((4, 4, 3), (0, 0, 1000), np.uint16))
    assert read_image(tmp_path / f"red{suffix}")[0, 0] == 299


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_float_tiff_is_oriented_like_a_png(orientation, compression, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(GREY).convert("F").save(tmp_path / "a.tif", exif=exif, compression=compression)
    assert np.array_equal(read_image(tmp_path / "a.tif") // 257, read_image(tmp_path / "a.png"))


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 2
    Image.fromarray(GREY[:, ::-1]).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "a.png"), GREY)


CORRUPTIBLE_ENCODINGS = ["png L", "bmp L", "jpeg L", "tiff L", "pgm", "tiff float32 3 contig", ".png x4 3"]
ERROR_PATTERN = r"\A\S+finger: [^\n]+\Z"


@pytest.mark.parametrize("encoding", CORRUPTIBLE_ENCODINGS)
def test_a_truncated_file_raises_a_one_line_error(encoding, tmp_path):
    path = tmp_path / "finger"
    WRITERS[encoding](GREY, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=ERROR_PATTERN):
        read_image(path)


@pytest.mark.parametrize("encoding", CORRUPTIBLE_ENCODINGS)
def test_a_corrupt_header_yields_a_grey_image_or_a_one_line_error(encoding, tmp_path, capfd):
    path, rng = tmp_path / "finger", np.random.default_rng(0)
    WRITERS[encoding](GREY, path)
    content, messages = path.read_bytes(), []
    for _ in range(100):
        corrupt = np.frombuffer(content, np.uint8).copy()
        corrupt[rng.integers(140, size=3)] = rng.integers(256, size=3)
        path.write_bytes(corrupt.tobytes())
        try:
            image = read_image(path)
        except InputError as error:
            messages.append(str(error))
        else:
            assert image.ndim == 2
            assert image.dtype in (np.uint8, np.uint16)
    assert messages
    for message in messages:
        assert message.startswith(f"{path}: ")
        assert len(message.splitlines()) == 1
    assert not capfd.readouterr().out


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_an_oversized_png_is_rejected_from_its_header(side, tmp_path):
    def encode_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = encode_chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT"))
    with pytest.raises(InputError, match="limit of 80 megapixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize(("side", "limit"), [(9_000, "80 megapixels"), (8_000, "1 GiB when decoded")])
def test_an_oversized_tiff_is_rejected_from_its_header(side, limit, tmp_path):
    WRITERS["tiff float64 3 contig"](GREY, tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(side)
    with pytest.raises(InputError, match=f"limit of {limit}"):
        read_image(tmp_path / "a.tif")


def test_a_64_megapixel_image_matches(tmp_path):
    cv2.imwrite(str(tmp_path / "a.bmp"), cv2.resize(render_sample(1, 1), (11_100, 5_824)))
    assert compare(extract(render_sample(1)), extract(read_image(tmp_path / "a.bmp"))).match


@pytest.mark.parametrize(
    "array", [np.zeros(5), np.zeros((0, 4)), np.full((9, 9), np.nan), GREY / 128 - 1, "a.png", None]
)
def test_an_invalid_array_is_rejected(array):
    with pytest.raises(InputError):
        extract(array)


def test_slight_overshoot_of_a_float_image_keeps_its_range():
    assert (convert_to_grey(np.array([[-0.02, 0.51, 1.02]])) / 65535).round(2).tolist() == [[0, 0.5, 1]]


def test_downscaling_keeps_the_bit_depth():
    sample = downscale_sample(np.full((1000, 2000, 3), 900, np.uint16))
    assert (sample.shape, sample.dtype, sample.max()) == ((320, 640), np.uint16, 900)


@pytest.mark.parametrize("value", [200, 1000, 3200])
def test_a_stated_bit_depth_replaces_the_inferred_one(value):
    frame = np.full((4, 4), value, np.uint16)
    assert normalize_intensity(frame, bit_depth=12) == pytest.approx(value / 4095)
