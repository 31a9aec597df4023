"""Turns a photo into the network's input, as timm does for `resnet18.a1_in1k`."""

from pathlib import Path

import numpy as np
from PIL import Image

from convref.compare.reading import read_source
from convref.compare.source import full_scale
from convref.dtypes import Array

SIZE = 224
SHORT_SIDE = int(SIZE / 0.95)  # the model's crop_pct
LONGEST_ASPECT = 32  # a longer strip is trimmed first, or scaling it up could take gigabytes
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def read_photo(path: Path) -> Image.Image:
    """Return the photo upright, in 8-bit RGB, and on white where it is transparent."""
    source = read_source(path)
    if not source.is_image:
        raise ValueError(f"{path} is an array, not a photo")
    pixels, white = source.values, source.white or 1
    if white != 255:
        if not (pixels.min() >= 0 and pixels.max() <= white):
            raise ValueError(
                f"{path} has {pixels.dtype} pixels outside 0 to 1, so white is unknown"
            )
        pixels = np.rint(pixels * np.float32(255 / white)).astype(np.uint8)
    photo = Image.fromarray(pixels).convert("RGB")
    if source.alpha is None:
        return photo
    paper = Image.new("RGB", photo.size, "white")
    alpha = np.rint(source.alpha * (255 / full_scale(source.alpha.dtype))).astype(np.uint8)
    return Image.composite(photo, paper, Image.fromarray(alpha))


def centre_crop(photo: Image.Image) -> Image.Image:
    """Scale the short side to 235 pixels and keep the central 224 × 224."""
    short = min(photo.size)
    photo = _centre(photo, *(min(side, short * LONGEST_ASPECT) for side in photo.size))
    width, height = (SHORT_SIDE * side // short for side in photo.size)
    return _centre(photo.resize((width, height), Image.Resampling.BICUBIC), SIZE, SIZE)


def _centre(photo: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((photo.width - width) / 2), round((photo.height - height) / 2)
    return photo.crop((left, top, left + width, top + height))


def network_input(photo: Image.Image) -> Array:
    """Return x, (1, 3, 224, 224)."""
    pixels = np.asarray(centre_crop(photo), np.float32) / 255
    return np.ascontiguousarray(((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None])
