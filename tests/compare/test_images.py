"""Images other than TIFF give their own values, at every depth."""

import struct
import sys

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from convref.compare.reading import read_source

DEEP = np.random.default_rng(0).integers(0, 2**16, (9, 11, 4), np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "wrong-suffix.jpg").write_bytes(content)
        return read_source(tmp_path / "wrong-suffix.jpg")

    return read


def all_samples(source):
    return np.dstack([each for each in (source.values, source.alpha) if each is not None])


def fits(bits, data, shape, **cards):
    axes = {f"NAXIS{axis}": size for axis, size in enumerate(shape[::-1], 1)}
    cards = {"SIMPLE": "T", "BITPIX": bits, "NAXIS": len(shape), **axes, **cards}
    header = "".join(f"{key:8}= {value:>20}".ljust(80) for key, value in cards.items()) + "END"
    return header.ljust(2880).encode() + data.ljust(2880, b"\0")


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("bits", "count"), [(2, 1), (4, 1), *((bits, n) for bits in (8, 16) for n in (1, 2, 3, 4))]
)
def test_png(write_png, bits, count, interlaced):
    samples = DEEP[..., :count] >> 16 - bits
    source = read_source(write_png(samples, bits, interlaced))
    assert_array_equal(all_samples(source), samples)
    assert (source.white, source.notes) == (2**bits - 1, ())


@pytest.mark.parametrize(("bits", "count"), [(2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_transparent_level_in_a_png(write_png, bits, count):
    samples = DEEP[..., :count] >> 16 - bits
    source = read_source(write_png(samples, bits, tRNS=samples[0, 0].astype(">u2").tobytes()))
    assert_array_equal(np.atleast_3d(source.values), samples)
    is_opaque = (samples != samples[0, 0]).any(axis=2)
    assert_array_equal(source.alpha, is_opaque * np.iinfo(source.alpha.dtype).max)


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_png_palette(write_png, bits):
    source = read_source(write_png(np.array([[1, 0]]), bits, PLTE=bytes(range(6)), tRNS=b"\x40"))
    assert all_samples(source).tolist() == [[[3, 4, 5, 255], [0, 1, 2, 64]]]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.avif"])
def test_every_exif_orientation(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(BYTES).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as image:
        upright = ImageOps.exif_transpose(image)
    assert_array_equal(all_samples(read_source(tmp_path / name)), upright)


def test_a_deep_animated_png_gives_its_first_frame(read):
    source = read(imagecodecs.apng_encode(np.stack([DEEP, ~DEEP])))
    assert_array_equal(all_samples(source), DEEP)
    assert "first frame" in source.notes[0]


@pytest.mark.parametrize("white", [15, 100, 255, 4095, 65535])
@pytest.mark.parametrize(("kind", "count"), [(2, 1), (3, 3), (5, 1), (6, 3)])
def test_pgm_and_ppm(read, kind, count, white):
    samples = DEEP[..., :count].astype(int) % (white + 1)
    text = " # a comment\n".join(map(str, samples.ravel())).encode()
    binary = samples.astype("u1" if white < 256 else ">u2").tobytes()
    header = f"P{kind}\n# one\n\n  # two\n11 9\n{white}\n".encode()
    source = read(header + (text if kind < 4 else binary))
    assert_array_equal(all_samples(source), samples)
    assert source.white == white


@pytest.mark.parametrize("content", [b"P1 2 1 1 0", b"P4 2 1 \x80"])
def test_one_is_black_in_a_pbm(read, content):
    assert read(content).values.tolist() == [[0, 255]]


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize(("bits", "container"), [(4, "jp2"), (8, "jp2"), (12, "j2k"), (16, "jp2")])
def test_jpeg2000(read, bits, container, count):
    samples = (DEEP[..., :count] >> 16 - bits).astype(np.min_scalar_type(2**bits - 1))
    source = read(imagecodecs.jpeg2k_encode(samples, bitspersample=bits, codecformat=container))
    assert_array_equal(np.atleast_3d(source.values), samples[..., : 1 if count < 3 else 3])
    assert (source.white, source.alpha is None) == (2**bits - 1, count in (1, 3))


@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_signed_jpeg2000(read, dtype):
    samples = DEEP[..., 0].astype(dtype)
    assert_array_equal(read(imagecodecs.jpeg2k_encode(samples)).values, samples)


def test_a_profile_leaves_jpeg2000_values_alone(read):
    data = imagecodecs.jpeg2k_encode(DEEP[..., :3], codecformat="jp2")
    header, colours, stream = (data.index(name) - 4 for name in (b"jp2h", b"colr", b"jp2c"))
    profile = b"colr\2\0\0" + imagecodecs.cms_profile("adobergb")
    boxes = data[header + 4 : colours] + struct.pack(">I", len(profile) + 4) + profile
    data = data[:header] + struct.pack(">I", len(boxes) + 4) + boxes + data[stream:]
    assert_array_equal(read(data).values, DEEP[..., :3])


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_avif(read, bits):
    samples = DEEP[..., :3] >> 16 - bits
    source = read(imagecodecs.avif_encode(samples, 100, bitspersample=bits))
    assert_array_equal(source.values, samples)
    assert source.white == 2**bits - 1


def test_an_animated_avif_is_read_only_at_8_bits(read):
    frames = np.stack([BYTES[..., :3], ~BYTES[..., :3]])
    assert_array_equal(read(imagecodecs.avif_encode(frames, 100)).values, frames[0])
    with pytest.raises(ValueError, match="animation of over 8 bits"):
        read(imagecodecs.avif_encode(frames.astype(np.uint16), bitspersample=10))


@pytest.mark.parametrize("suffix", ["bmp", "gif", "pcx", "qoi", "sgi", "tga", "dib", "webp", "jp2"])
def test_eight_bit_formats(tmp_path, suffix):
    Image.fromarray(BYTES[..., :3]).save(tmp_path / f"a.{suffix}", lossless=True)
    assert_array_equal(read_source(tmp_path / f"a.{suffix}").values, BYTES[..., :3])


@pytest.mark.parametrize(
    ("stored", "bits", "cards", "rows"),
    [
        (">i2", 16, {"BZERO": 32768}, [[32771], [32748]]),
        (">i2", 16, {"BZERO": 1, "BSCALE": 0.5}, [[2.5], [-9]]),
        (">i2", 16, {}, [[3], [-20]]),
        (">f8", -64, {}, [[3], [-20]]),
    ],
)
def test_fits_is_scaled_by_its_header_and_starts_at_the_bottom(read, stored, bits, cards, rows):
    data = np.array([-20, 3], stored).tobytes()
    assert read(fits(bits, data, (2, 1), **cards)).values.tolist() == rows


def test_a_fits_cube_gives_its_first_plane(read):
    source = read(fits(8, b"\1\2\3\4", (2, 1, 2)))
    assert source.values.tolist() == [[1, 2]]
    assert "first frame" in source.notes[0]


@pytest.mark.parametrize(("side", "cause"), [(100, "truncated"), (10**5, "too large")])
def test_a_short_fits_file_is_refused(read, side, cause):
    with pytest.raises(ValueError, match=cause):
        read(fits(8, b"", (side, side)))


def test_fits_says_what_to_install(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "astropy", None)
    monkeypatch.delitem(sys.modules, "astropy.io", raising=False)
    with pytest.raises(ValueError, match=r"pip install astropy$"):
        read(fits(8, b"\1", (1, 1)))


def test_an_icon_that_holds_a_deep_png_is_refused(tmp_path):
    png = imagecodecs.png_encode(np.full((16, 16, 3), 1000, np.uint16))
    directory = struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, len(png), 22)
    (tmp_path / "deep.ico").write_bytes(directory + png)
    with pytest.raises(ValueError, match="16-bit PNG inside an icon"):
        read_source(tmp_path / "deep.ico")
