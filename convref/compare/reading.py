"""Reads an image or a `.npy` array. Whatever is wrong with a file is a `ValueError` naming it."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..dtypes import Array, check_dtype
from .limits import MAX_VALUES, check_values

WIDE_GREY_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
GREY_MODES = ("1", "L", "LA", *WIDE_GREY_MODES)


@dataclass(frozen=True)
class Source:
    """What a file holds.

    Attributes:
        name: What to call it in a report.
        values: An array as it was saved, or upright pixels: `(H, W)` or `(H, W, 3)`.
        is_image: Whether the values are pixels, so that their axes are known.
        alpha: An image's opacity, `(H, W)` from 0 to 255, if it has any.
        colour_profile: The ICC profile that the pixels are meant to be shown with.
        notes: What reading had to leave out.
    """

    name: str
    values: Array
    is_image: bool = False
    alpha: Array | None = None
    colour_profile: bytes | None = None
    notes: tuple[str, ...] = ()


def read_source(path: Path) -> Source:
    """Read an image or an array."""
    if _is_array(path) or path.suffix.lower() == ".npy":
        return Source(str(path), read_array(path))
    with _image_errors(path):
        image = Image.open(path)
    with image:
        check_values(str(path), (image.height, image.width, 1 if image.mode in GREY_MODES else 3))
        with _image_errors(path):
            return _decode(str(path), image)


def read_array(path: Path) -> Array:
    """Read a `.npy` file of real numbers. Its header is checked before anything is allocated."""
    if not _is_array(path):
        raise ValueError(f"{path} is not a .npy array, or its header is damaged")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        except Exception:  # the header is Python source, and NumPy lets the parser's errors out
            raise ValueError(f"{path} has a truncated or damaged header") from None
        if dtype.hasobject:
            raise ValueError(f"{path} holds pickled objects, which convref never loads")
        check_dtype(str(path), dtype)
        if min(shape, default=0) < 1:
            raise ValueError(f"{path} has shape {shape}: there is nothing to slide along")
        check_values(str(path), shape)
        missing = file.tell() + prod(shape) * dtype.itemsize - path.stat().st_size
        if missing > 0:
            raise ValueError(f"{path} is truncated: shape {shape} needs {missing:,} more bytes")
        file.seek(0)
        array: Array = np.load(file, allow_pickle=False)
    return array


def _is_array(path: Path) -> bool:
    """Tell a `.npy` file by its first bytes, and refuse what is neither that nor an image."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is a {'directory' if path.is_dir() else 'pipe or device'}")
        with path.open("rb") as file:
            start = file.read(len(np.lib.format.MAGIC_PREFIX))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if not start:
        raise ValueError(f"{path} is empty")
    if start.startswith(b"PK\x03\x04"):
        raise ValueError(f"{path} is a .npz or zip archive; save one array with numpy.save")
    if start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise ValueError(f"{path} is pickled, and convref never loads pickles; use numpy.save")
    return start == np.lib.format.MAGIC_PREFIX


@contextmanager
def _image_errors(path: Path) -> Iterator[None]:
    try:
        # Pillow warns of odd metadata, and of sizes that the limit here already decides on.
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError:
        raise ValueError(f"{path} is too large: the limit is {MAX_VALUES:,} values") from None
    except UnidentifiedImageError:
        raise ValueError(
            f"{path} is not a .npy array or an image that Pillow reads, or it is truncated"
        ) from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise ValueError(f"{path} is truncated or damaged: {error}") from None


def _decode(name: str, image: Image.Image) -> Source:
    notes = []
    stored_as = [str(tile.args) for tile in getattr(image, "tile", [])]
    if image.mode not in WIDE_GREY_MODES and any(re.search(";16[BLN]", raw) for raw in stored_as):
        notes.append("Pillow reads this 16-bit image at 8 bits; a .npy array keeps all 16.")
    if getattr(image, "is_animated", False):
        notes.append("Only the first frame is used.")
    ImageOps.exif_transpose(image, in_place=True)

    alpha = None
    if image.mode in WIDE_GREY_MODES:
        pixels = np.asarray(image)  # Pillow's conversions would clip these to 255
        if image.mode == "I" and pixels.min() >= 0 and pixels.max() < 2**16:
            pixels = pixels.astype(np.uint16)  # as from a 16-bit PGM
    else:
        mode = "L" if image.mode in GREY_MODES else "RGB"
        pixels = np.asarray(image.convert(mode))
        if image.has_transparency_data:
            alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    profile = None if image.mode in ("CMYK", "LAB") else image.info.get("icc_profile")
    return Source(name, pixels, True, alpha, profile, tuple(notes))
