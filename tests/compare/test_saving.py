"""A saved picture looks like the filtered input, and saving loses no file."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import convref
from convref.compare.job import make_job
from convref.compare.reading import read_source
from convref.compare.saving import check_destination, save_output

RGB = np.random.default_rng(0).integers(40, 200, (8, 11, 3), np.uint8)
GREY, ALPHA = RGB[..., 0], RGB[..., 1]
DEEP = np.random.default_rng(0).integers(0, 2**16, (8, 11, 4), np.uint16)


def job_for(tmp_path, pixels, kernel="identity", **options):
    Image.fromarray(pixels).save(tmp_path / "in.tif")
    return make_job(tmp_path / "in.tif", kernel, **options)


def save(job, path):
    check_destination(path, job, [])
    save_output(path, job, convref.get_backend("numpy").convolve(job.x, job.w, **job.options))
    return path


def copied(source, name):
    return save(make_job(source, "identity"), source.with_name(name))


def saved(tmp_path, name, pixels, kernel="identity", **options):
    path = save(job_for(tmp_path, pixels, kernel, **options), tmp_path / name)
    if name.endswith(".npy"):
        return np.load(path)
    with Image.open(path) as image:
        return np.asarray(image)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("grey.png", GREY),
        ("colour.PNG", RGB),
        ("alpha.png", np.dstack([RGB, ALPHA])),
        ("grey-alpha.png", np.dstack([GREY, ALPHA])),
        ("deep.png", GREY.astype(np.uint16) * 250),
        ("deep.tif", GREY.astype(np.uint16) * 250),
        ("deep.pgm", GREY.astype(np.uint16) * 250),
        ("float.tif", GREY.astype(np.float32) / 7 - 9),
        ("float.pfm", GREY.astype(np.float32) / 7 - 9),
        ("colour.npy", RGB),
    ],
)
def test_the_identity_kernel_gives_the_picture_back(tmp_path, name, pixels):
    np.testing.assert_array_equal(saved(tmp_path, name, pixels), pixels)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jp2", "a.j2k"])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_16_bits_are_kept_with_colour_and_alpha(write_png, name, count):
    picture = imagecodecs.imread(copied(write_png(DEEP[..., :count], 16), name))
    np.testing.assert_array_equal(np.atleast_3d(picture), DEEP[..., :count], strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_deep_picture_keeps_its_profile(tmp_path, name):
    profile = imagecodecs.cms_profile("adobergb")
    tifffile.imwrite(tmp_path / "in.tif", DEEP[..., :3], iccprofile=profile)
    with Image.open(copied(tmp_path / "in.tif", name)) as image:
        assert image.info["icc_profile"] == profile


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif", "a.webp"])
@pytest.mark.parametrize("bits", [4, 16])
def test_a_transparent_level_is_kept(write_png, name, bits):
    source = write_png(np.array([[0, 5, 2**bits - 1]]), bits, tRNS=b"\0\5")
    alpha = read_source(copied(source, name)).alpha
    assert (alpha / np.iinfo(alpha.dtype).max).tolist() == [[1, 0, 1]]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
def test_a_tiff_keeps_signs_and_floats(tmp_path, dtype):
    pixels = (DEEP[..., :3] / 300 - 100).astype(dtype)
    tifffile.imwrite(tmp_path / "in.tif", pixels, photometric="rgb")
    np.testing.assert_array_equal(tifffile.imread(copied(tmp_path / "in.tif", "a.tif")), pixels)


def test_a_float_tiff_keeps_its_alpha(tmp_path):
    pixels = DEEP / 65535
    tifffile.imwrite(tmp_path / "in.tif", pixels, photometric="rgb")
    np.testing.assert_array_equal(tifffile.imread(copied(tmp_path / "in.tif", "a.tif")), pixels)


def test_signed_16_bits_are_stretched_over_16(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", np.int16([[-32768, 1, 32767]]))
    assert imagecodecs.imread(copied(tmp_path / "in.tif", "a.png")).tolist() == [[0, 32769, 65535]]


def test_min_is_white_is_no_negative(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", np.uint16([[0, 65535]]), photometric="miniswhite")
    assert imagecodecs.imread(copied(tmp_path / "in.tif", "a.png")).tolist() == [[65535, 0]]


def test_12_bit_white_stays_white(tmp_path):
    content = b"P6\n1 1\n4095\n\x0f\xff\0\0\0\1"
    (tmp_path / "in.ppm").write_bytes(content)
    assert copied(tmp_path / "in.ppm", "a.ppm").read_bytes() == content
    assert imagecodecs.imread(copied(tmp_path / "in.ppm", "a.png")).tolist() == [[[65535, 0, 16]]]


def test_16_bits_are_scaled_for_an_8_bit_format(tmp_path):
    np.testing.assert_array_equal(saved(tmp_path, "a.bmp", GREY.astype(np.uint16) * 257), GREY)


def test_overshoot_is_clipped_and_never_wraps(tmp_path):
    pixels = np.array([[100, 250, 100]], np.uint8)
    assert saved(tmp_path, "a.png", pixels, "[-1, 3, -1]").tolist() == [[50, 255, 50]]
    assert saved(tmp_path, "a.png", 250 - pixels, "[-1, 3, -1]").tolist() == [[255, 0, 255]]


def test_edges_of_both_signs_are_visible(tmp_path):
    bar = np.tile(np.array([0, 0, 0, 9, 9, 0, 0], np.uint8), (3, 1))
    row = saved(tmp_path, "a.png", bar, "sobel-x", padding="valid")
    assert row.tolist() == [[128, 255, 255, 0, 0]]


def test_a_kernel_that_brightens_is_rescaled(tmp_path):
    pixels = np.array([[40, 200]], np.uint8)
    assert saved(tmp_path, "a.png", pixels, "[10]").tolist() == [[51, 255]]


def test_nan_is_black_and_leaves_the_rest_visible(tmp_path):
    pixels = np.array([[np.nan, 1, 5, np.inf]], np.float32)
    assert saved(tmp_path, "a.png", pixels, "[1]").tolist() == [[0, 51, 255, 255]]


def test_alpha_stays_in_line_with_the_colours(tmp_path):
    pixels = np.dstack([RGB, ALPHA])
    picture = saved(tmp_path, "a.png", pixels, padding="valid", stride=2)
    np.testing.assert_array_equal(picture, pixels[1:-1:2, 1:-1:2])


def test_transparency_is_white_in_a_format_without_alpha(tmp_path):
    assert (saved(tmp_path, "a.jpg", np.dstack([RGB, 0 * ALPHA])) == 255).all()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail_halfway(self, path, *arguments, **keywords):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    job, path = job_for(tmp_path, RGB), tmp_path / "out.png"
    path.write_bytes(b"precious")
    monkeypatch.setattr(Image.Image, "save", fail_halfway)
    with pytest.raises(ValueError, match=r"cannot save .*No space left"):
        save_output(path, job, job.x)
    assert path.read_bytes() == b"precious"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in.tif", "out.png"]


def test_a_format_too_small_for_the_picture_is_refused_early(tmp_path):
    job = job_for(tmp_path, np.zeros((1, 20_000), np.uint8))
    with pytest.raises(ValueError, match="16383"):
        check_destination(tmp_path / "a.webp", job, [])
