import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from resnet_photo import centre_crop, network_input, read_photo

CAT = Image.fromarray(skimage.data.chelsea()[::4, ::4])
GREY = CAT.convert("L")


def reread(image, path, **how):
    image.save(path, **how)
    return read_photo(path)


@pytest.mark.parametrize(
    ("size", "scaled", "corner"),
    [((451, 300), (353, 235), (64, 6)), ((50, 77), (235, 361), (6, 68))],
)
def test_the_crop_is_timms_resize_and_then_crop(size, scaled, corner):
    photo, (left, top) = CAT.resize(size), corner
    expected = photo.resize(scaled, Image.Resampling.BICUBIC)
    expected = expected.crop((left, top, left + 224, top + 224))
    assert_array_equal(centre_crop(photo), expected)


@pytest.mark.parametrize("size", [(1, 1), (100_000, 1), (2, 100_000)])
def test_any_shape_is_normalised_by_channel(size):
    x = network_input(Image.new("RGB", size, (255, 0, 51)))
    assert (x.shape, x.dtype) == ((1, 3, 224, 224), np.float32)
    expected = [(1 - 0.485) / 0.229, -0.456 / 0.224, (0.2 - 0.406) / 0.225]
    assert_allclose(x[0].T, np.broadcast_to(expected, (224, 224, 3)), rtol=1e-6)


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = CAT.transpose(Image.Transpose.ROTATE_90)
    assert_array_equal(reread(sideways, tmp_path / "cat.png", exif=exif), CAT)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("8.png", np.asarray(GREY)),
        ("16.png", np.asarray(GREY, np.uint16) * 257),
        ("16.tiff", (np.asarray(GREY, np.uint16) * 257).astype(">u2")),
        ("float.tiff", np.asarray(GREY, np.float32) / 255),
    ],
)
def test_grey_at_any_depth(name, pixels, tmp_path):
    assert_array_equal(reread(Image.fromarray(pixels), tmp_path / name), GREY.convert("RGB"))


def test_transparent_pixels_are_white(tmp_path):
    pixels, expected = np.array(CAT.convert("RGBA")), np.array(CAT)
    pixels[:10, :, 3], expected[:10] = 0, 255
    assert_array_equal(reread(Image.fromarray(pixels), tmp_path / "cat.png"), expected)


@pytest.mark.parametrize("value", [-1, 300, np.nan])
def test_floats_without_a_white_are_refused(value, tmp_path):
    with pytest.raises(ValueError, match="outside 0 to 1"):
        reread(Image.new("F", (4, 4), value), tmp_path / "depth.tiff")
