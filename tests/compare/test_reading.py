"""Files as people save them give the right pixels; broken ones give their cause."""

import io
import pickle
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from convref.compare.reading import read_source

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
GREY, ALPHA = RGB[..., 0], RGB[..., 1]


def reread(path, image, **how):
    image.save(path, **how)
    return read_source(path)


def png(width, height):
    """Write a colour PNG that has a size and no pixels."""
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(b""), b"IEND"):
        data += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return data


def written(save, *arguments, **keywords):
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return written(np.lib.format.write_array_header_1_0, header)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("grey.png", GREY),
        ("colour.png", RGB),
        ("deep.png", GREY.astype(np.uint16) * 250),
        ("deep.pgm", GREY.astype(np.uint16) * 250),
        ("big-endian.tif", (GREY.astype(np.uint16) * 250).astype(">u2")),
        ("signed.tif", GREY.astype(np.int32) * 1000 - 70000),
        ("float.tif", GREY.astype(np.float32) / 7 - 3),
    ],
)
def test_pixels_are_read_unchanged(tmp_path, name, pixels):
    source = reread(tmp_path / name, Image.fromarray(pixels))
    np.testing.assert_array_equal(source.values, pixels)
    assert source.alpha is None
    assert source.notes == ()


@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["LA", "RGBA"])
def test_alpha_is_kept_apart(tmp_path, pixels):
    source = reread(tmp_path / "a.png", Image.fromarray(np.dstack([pixels, ALPHA])))
    np.testing.assert_array_equal(source.values, pixels)
    np.testing.assert_array_equal(source.alpha, ALPHA)


@pytest.mark.parametrize(("transparency", "alpha"), [(1, [255, 0]), (b"\x80\x40", [128, 64])])
def test_a_palette_gives_its_colours_and_transparency(tmp_path, transparency, alpha):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([10, 20, 30, 200, 100, 0])
    source = reread(tmp_path / "a.png", image, transparency=transparency)
    assert source.values.tolist() == [[[10, 20, 30], [200, 100, 0]]]
    assert source.alpha.tolist() == [alpha]


def test_one_bit_is_black_and_white(tmp_path):
    source = reread(tmp_path / "a.png", Image.fromarray(GREY > 127))
    np.testing.assert_array_equal(source.values, (GREY > 127) * 255)


@pytest.mark.parametrize("name", ["a.tif", "a.jpg"])
def test_cmyk_becomes_rgb(tmp_path, name):
    source = reread(tmp_path / name, Image.new("CMYK", (8, 8), (0, 255, 255, 0)))
    np.testing.assert_allclose(source.values, np.broadcast_to([255, 0, 0], (8, 8, 3)), atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    source = reread(tmp_path / name, Image.fromarray(np.rot90(RGB)), exif=exif, lossless=True)
    np.testing.assert_array_equal(source.values, RGB)


def test_an_animation_says_that_frames_are_left_out(tmp_path):
    frames = {"save_all": True, "append_images": [Image.fromarray(ALPHA)]}
    source = reread(tmp_path / "a.tif", Image.fromarray(GREY), **frames)
    np.testing.assert_array_equal(source.values, GREY)
    assert "first frame" in source.notes[0]


@pytest.mark.parametrize("array", [np.asfortranarray(RGB), RGB.astype(">f8"), RGB > 9])
def test_arrays_are_known_by_content(tmp_path, array):
    (tmp_path / "data").write_bytes(written(np.save, array))
    np.testing.assert_array_equal(read_source(tmp_path / "data").values, array)


BROKEN = {
    "empty.png": (b"", "is empty"),
    "text.png": (b"hello there", "not a .npy array or an image"),
    "text.npy": (b"1,2,3", "not a .npy array"),
    "cut.png": (written(Image.fromarray(RGB).save, "PNG")[:100], "truncated"),
    "cut.jpg": (written(Image.fromarray(RGB).save, "JPEG")[:-30], "truncated"),
    "cut.tif": (written(Image.fromarray(RGB).save, "TIFF")[:-5], "truncated.* 5 more bytes"),
    "cut.jp2": (imagecodecs.jpeg2k_encode(RGB.astype(np.uint16))[:-30], "truncated"),
    "cut.pgm": (b"P5 2 2 4095 1234567", "truncated"),
    "deep.sgi": (written(Image.fromarray(RGB).save, "SGI", bpc=2), "16-bit samples in the SGI"),
    "deep.jpg": (imagecodecs.jpeg8_encode(RGB.astype(np.uint16), bitspersample=12), "over 8 bits"),
    "texture.dds": (written(Image.fromarray(RGB).save, "DDS"), "does not read: the DDS format"),
    "cut.npy": (written(np.save, RGB)[:-5], "truncated.* 5 more bytes"),
    "cut-header.npy": (written(np.save, RGB)[:30], "truncated"),
    "objects.npy": (written(np.save, np.array([{}])), "pickled"),
    "pickle.npy": (pickle.dumps(RGB), "pickled"),
    "archive.npz": (written(np.savez, RGB), "archive"),
    "complex.npy": (written(np.save, RGB * 1j), "complex128"),
    "words.npy": (written(np.save, ["a"]), "dtype <U1"),
    "scalar.npy": (written(np.save, 1.0), r"shape \(\)"),
    "no-cells.npy": (written(np.save, np.ones((3, 0))), r"shape \(3, 0\)"),
    "huge.npy": (npy_header((10**6, 10**6)), "too large.*160,000,000"),
    "large.png": (png(10_000, 10_000), "too large.*160,000,000"),
    "huge.png": (png(100_000, 100_000), "too large.*160,000,000"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, name):
    content, cause = BROKEN[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises((ValueError, TypeError), match=f"{name} .*{cause}"):
        read_source(tmp_path / name)
