"""Turns a convolution's output into a picture that looks like the filtered input."""

import numpy as np
from PIL import Image

from ..dtypes import Array
from .job import Job

# What Pillow can write beyond 8-bit grey and colour.
FORMATS_WITH_ALPHA = ("PNG", "TIFF", "WEBP", "AVIF", "TGA")
FORMATS_WITH_16_BITS = ("PNG", "TIFF", "PPM")
FORMATS_WITH_FLOATS = ("TIFF",)


def make_picture(job: Job, y: Array, file_format: str) -> tuple[Image.Image, str]:
    """Return the picture for one of Pillow's formats, and how its levels relate to y."""
    is_grey = y.shape[1] == 1
    values = y[0, 0] if is_grey else np.moveaxis(y[0], 0, -1)
    stored = job.source.values.dtype
    white = np.iinfo(stored).max if stored.kind == "u" and stored.itemsize <= 2 else None
    if white is None and is_grey and file_format in FORMATS_WITH_FLOATS:
        return Image.fromarray(values.astype(np.float32)), "32-bit floats, unscaled"

    keeps_16_bits = white == 65535 and is_grey and file_format in FORMATS_WITH_16_BITS
    depth = np.iinfo(np.uint16 if keeps_16_bits else np.uint8)
    low, high = _shown_range(job.w, values, white)
    with np.errstate(all="ignore"):
        levels = (values - low) / (high - low) * depth.max
    np.nan_to_num(levels, copy=False)
    np.clip(levels, 0, depth.max, out=levels)
    picture = Image.fromarray(np.rint(levels, out=levels).astype(depth.dtype))
    if job.source.alpha is not None:
        alpha = Image.fromarray(_at_window_centres(job, job.source.alpha))
        if file_format in FORMATS_WITH_ALPHA:
            picture.putalpha(alpha)
        else:
            picture = Image.composite(picture, Image.new(picture.mode, alpha.size, "white"), alpha)
    return picture, f"{depth.bits} bits, black is {low:.6g} and white is {high:.6g}"


def _shown_range(w: Array, values: Array, white: int | None) -> tuple[float, float]:
    """Return the values that black and white stand for."""
    filters = w.reshape(len(w), -1).astype(np.float64)
    gains = filters.sum(axis=1)
    finds_edges = np.all(np.abs(gains) <= 1e-6 * np.abs(filters).sum(axis=1))
    if white is not None and not finds_edges and np.all((gains > 0) & (gains < 1.01)):
        return 0, white  # brightness keeps its meaning, and overshoot is clipped
    finite = values[np.isfinite(values)]
    if not finite.any():
        return (-1, 1) if finds_edges else (0, 1)
    if finds_edges:
        # Zero is mid-grey. Zero padding makes the border the strongest edge, so clip the top 1%.
        sizes = np.abs(finite, out=finite)
        limit = float(np.quantile(sizes[sizes > 0], 0.99, overwrite_input=True))
        return -limit, limit
    return min(float(finite.min()), 0), max(float(finite.max()), 0)


def _at_window_centres(job: Job, plane: Array) -> Array:
    """Return, for each output position, the cell of a plane under the middle of its window."""
    g = job.geometry
    for axis, (before, _) in enumerate(g.padding):
        first = (g.window_size[axis] - 1) // 2 - before
        cells = first + g.stride[axis] * np.arange(g.output_size[axis])
        plane = plane.take(cells, axis, mode="clip")
    return plane
