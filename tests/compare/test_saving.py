"""A saved picture looks like the filtered input, and saving loses no file."""

import numpy as np
import pytest
from PIL import Image

import convref
from convref.compare import check_destination, make_job, save_output

RGB = np.random.default_rng(0).integers(40, 200, (8, 11, 3), np.uint8)
GREY, ALPHA = RGB[..., 0], RGB[..., 1]


def job_for(tmp_path, pixels, kernel="identity", **options):
    Image.fromarray(pixels).save(tmp_path / "in.tif")
    return make_job(tmp_path / "in.tif", kernel, **options)


def saved(tmp_path, name, pixels, kernel="identity", **options):
    job, path = job_for(tmp_path, pixels, kernel, **options), tmp_path / name
    check_destination(path, job, [])
    save_output(path, job, convref.get_backend("numpy").convolve(job.x, job.w, **job.options))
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
        ("colour.npy", RGB),
    ],
)
def test_the_identity_kernel_gives_the_picture_back(tmp_path, name, pixels):
    np.testing.assert_array_equal(saved(tmp_path, name, pixels), pixels)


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
