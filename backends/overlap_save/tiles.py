"""Overlap-save: a correlation without padding, one tile at a time.

A product of spectra is a *circular* correlation of the tile. Its last outputs along each axis wrap
round, so they are dropped, and the next tile starts where they began.

Two real tiles are the real and the imaginary part of one complex tile. A real kernel keeps them
apart, so no transform of real input is needed.

A tile is a matrix: its last axis is the columns, and its other axes are the rows. It is stored as
*strips* of `lanes` columns, which are transformed down the rows. Then a *band* of `lanes` rows is
transposed into a *line*, transformed along the columns, multiplied, and turned back while in cache.

A signal's tile is folded into rows. Its long transform is then the same two steps, with a
multiplication by *twiddle factors* between them.
"""

from typing import NamedTuple

from convref.dtypes import Array
from convref.geometry import ceil_div

from ..simd.jit import inline, kernel, routine
from ..simd.vectors import (
    Vector,
    first_lanes,
    lanes,
    load,
    load_as,
    offset,
    registers,
    splat,
    store,
    store_rounded,
    sum_lanes,
    transpose,
)
from .transform import forward, get, inverse, plus, put, times, times_conjugate

ALL_LANES = 0xFFFF


class Plan(NamedTuple):
    """The sizes and tables of one shape of tile.

    Attributes:
        lengths: The axes that together make the rows.
        pitch: The numbers from one strip to the next.
        twiddles: For a signal, a factor for each bin, laid out as lines. Otherwise it is empty.
    """

    rows: int
    columns: int
    lengths: Array
    pitch: int
    roots: Array
    twiddles: Array


class Places(NamedTuple):
    """Where the tiles lie in a flat (samples, groups, channels, *size).

    Attributes:
        corners: The offset of each tile, in the first channel.
        rows: The offset of each row from its tile's corner.
        widths: How many cells of each row exist. The others read as zeros, and are not written.
        channels: The channels in a group.
        channel_step: The offset from one channel to the next.
    """

    corners: Array
    rows: Array
    widths: Array
    groups: int
    channels: int
    channel_step: int


class Pair(NamedTuple):
    """Two tiles of one channel, each as the array from its corner on. The second may be absent."""

    real: Array
    imaginary: Array
    has_second: bool


@kernel
def transform_kernels(bins: Array, w: Array, places: Places, plan: Plan, tile: Array) -> None:
    """Fill `bins`, (bands, kernels, line), so that each band's products read it in order."""
    count = len(places.corners)
    line_size = 2 * lanes(tile) * plan.columns
    for k in range(count):
        taps = offset(w, places.corners[k])
        _read_strips(tile, Pair(taps, taps, False), places, plan)
        for band in range(plan.rows // lanes(tile)):
            _band_to_line(offset(bins, (band * count + k) * line_size), tile, band, plan)


@kernel
def correlate_tiles(
    y: Array,
    targets: Places,
    x: Array,
    sources: Places,
    bins: Array,
    plan: Plan,
    tiles: Array,
    lines: Array,
) -> None:
    """Correlate every tile of x. There is a tile and a line for each channel, and a spare line."""
    inputs = sources.channels
    outputs = targets.channels
    total = lines[inputs]
    filter_size = inputs * 2 * lanes(bins) * plan.columns  # one output's bins in one band
    for group in range(sources.groups):
        for first in range(0, len(sources.corners), 2):
            for i in range(inputs):
                _read_strips(tiles[i], _pair(x, sources, group, i, first), sources, plan)

            for band in range(plan.rows // lanes(bins)):
                for i in range(inputs):
                    _band_to_line(lines[i], tiles[i], band, plan)
                for o in range(outputs):
                    filter_number = (band * sources.groups + group) * outputs + o
                    _multiply(total, lines[:inputs], offset(bins, filter_number * filter_size))
                    _line_to_band(tiles[o], total, band, plan)

            for o in range(outputs):
                _write_strips(_pair(y, targets, group, o, first), tiles[o], targets, plan)


@kernel
def largest_square_sum(x: Array, places: Places, like: Array) -> float:
    """Return the largest Σx² of a pair of tiles of one channel, summed in the dtype of `like`."""
    largest = 0.0
    for first in range(0, len(places.corners), 2):
        pair = _pair(x, places, 0, 0, first)
        total = splat(like, 0)
        for r in range(len(places.rows)):
            row = splat(like, 0)
            for c in range(0, places.widths[r], lanes(like)):
                real, imaginary = _load_pair(like, pair, places.rows[r] + c, places.widths[r] - c)
                row += real * real + imaginary * imaginary
            total += row
        square_sum = sum_lanes(total)
        if square_sum != square_sum:
            return float(square_sum)  # `max` would drop a NaN
        largest = max(largest, square_sum)
    return largest


@inline
def _pair(array: Array, places: Places, group: int, channel: int, first: int) -> Pair:
    cells = offset(array, (group * places.channels + channel) * places.channel_step)
    second = min(first + 1, len(places.corners) - 1)
    real = offset(cells, places.corners[first])
    imaginary = offset(cells, places.corners[second])
    return Pair(real, imaginary, second > first)


@inline
def _multiply(total: Array, lines: Array, bins: Array) -> None:
    """Sum the products over the inputs. The conjugate makes a convolution a correlation."""
    columns = len(total) // (2 * lanes(total))
    for c in range(columns):
        put(total, c, times_conjugate(get(lines[0], c), get(bins, c)))
    for i in range(1, len(lines)):
        for c in range(columns):
            product = times_conjugate(get(lines[i], c), get(bins, i * columns + c))
            put(total, c, plus(get(total, c), product))


@routine
def _read_strips(tile: Array, pair: Pair, places: Places, plan: Plan) -> None:
    """Copy a pair into the strips, and transform them. A strip of zeros needs no transform."""
    n = lanes(tile)
    for r in range(plan.rows):
        for s in range(plan.columns // n):
            cells = _load_pair(tile, pair, places.rows[r] + s * n, places.widths[r] - s * n)
            put(offset(tile, s * plan.pitch), r, cells)
    for s in range(ceil_div(places.widths[0], n)):
        inner = plan.rows
        for length in plan.lengths:
            inner //= length
            forward(offset(tile, s * plan.pitch), plan.rows, length, inner, plan.roots)


@routine
def _write_strips(pair: Pair, tile: Array, places: Places, plan: Plan) -> None:
    """Transform the strips back, and keep the outputs that did not wrap round."""
    n = lanes(tile)
    for s in range(ceil_div(places.widths[0], n)):
        inner = plan.rows
        for length in plan.lengths:
            inner //= length
            inverse(offset(tile, s * plan.pitch), plan.rows, length, inner, plan.roots)
    scale = splat(tile, 1 / (plan.rows * plan.columns))
    for r in range(plan.rows):
        for s in range(ceil_div(places.widths[r], n)):
            real, imaginary = get(offset(tile, s * plan.pitch), r)
            at = places.rows[r] + s * n
            _store_pair(pair, at, places.widths[r] - s * n, real * scale, imaginary * scale)


@inline
def _load_pair(like: Array, pair: Pair, at: int, count: int) -> tuple[Vector, Vector]:
    if count >= lanes(like) and pair.has_second:  # the usual case needs no masks
        return load_as(like, pair.real, at, ALL_LANES), load_as(like, pair.imaginary, at, ALL_LANES)
    real = load_as(like, pair.real, at, first_lanes(count))
    imaginary = load_as(like, pair.imaginary, at, first_lanes(count if pair.has_second else 0))
    return real, imaginary


@inline
def _store_pair(pair: Pair, at: int, count: int, real: Vector, imaginary: Vector) -> None:
    store_rounded(pair.real, at, first_lanes(count), real)
    if pair.has_second:
        store_rounded(pair.imaginary, at, first_lanes(count), imaginary)


@routine
def _band_to_line(line: Array, tile: Array, band: int, plan: Plan) -> None:
    """Finish the forward transform of one band."""
    n = lanes(tile)
    square = 2 * n * n
    _transpose_squares(line, square, offset(tile, band * square), plan.pitch, plan.columns // n)
    if len(plan.twiddles):
        for c in range(plan.columns):
            twiddle = get(plan.twiddles, band * plan.columns + c)
            put(line, c, times(get(line, c), twiddle))
    forward(line, plan.columns, plan.columns, 1, plan.roots)


@routine
def _line_to_band(tile: Array, line: Array, band: int, plan: Plan) -> None:
    """Undo `_band_to_line`."""
    n = lanes(tile)
    square = 2 * n * n
    inverse(line, plan.columns, plan.columns, 1, plan.roots)
    if len(plan.twiddles):
        for c in range(plan.columns):
            twiddle = get(plan.twiddles, band * plan.columns + c)
            put(line, c, times_conjugate(get(line, c), twiddle))
    _transpose_squares(offset(tile, band * square), plan.pitch, line, square, plan.columns // n)


@routine
def _transpose_squares(
    target: Array, target_step: int, source: Array, source_step: int, count: int
) -> None:
    """Transpose squares of `lanes` complex vectors: their real parts, then their imaginary ones."""
    n = lanes(source)
    square = registers(source)
    for s in range(count):
        for part in range(2):
            for r in range(lanes(source)):
                square[r] = load(source, s * source_step + (2 * r + part) * n)
            transpose(square)
            for r in range(lanes(source)):
                store(target, s * target_step + (2 * r + part) * n, square[r])
