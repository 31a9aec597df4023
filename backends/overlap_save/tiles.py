"""Overlap-save: a correlation without padding, one tile at a time.

A product of spectra is a *circular* correlation of the tile. Its last outputs along each axis wrap
round, so they are dropped, and the next tile starts where they began.

Two real tiles are the real and the imaginary part of one complex tile. A real kernel keeps them
apart, so no transform of real input is needed.

A tile is a matrix: its last axis is the columns, and its other axes are the rows. With 4 lanes:

          strip 0   strip 1
         ┌─────────┬─────────┐
         │ · · · · │ · · · · │     A *strip* is `lanes` columns, so each of its rows is a vector.
  band 0 │ square  │ square  │     The tile is stored strip by strip, and transformed down them.
         │ · · · · │ · · · · │
         │ · · · · │ · · · · │     A *band* is `lanes` rows. Transposing its *squares* makes a
         ├─────────┼─────────┤     *line*, in which each column is a vector. The line is
  band 1 │ · · · · │ · · · · │     transformed, multiplied and turned back while it is in cache.

A signal's tile is folded into rows. Its long transform is then the same two steps, with a
multiplication by *twiddle factors* between them.
"""

from typing import Any, NamedTuple

from convref.dtypes import Array

from ..simd.jit import callee, inline, routine
from ..simd.vectors import (
    Vector,
    first_lanes,
    lanes,
    load,
    load_as,
    offset,
    prefetch,
    registers,
    splat,
    store,
    store_rounded,
    sum_lanes,
    transpose,
)
from .transform import forward, get, inverse, plus, put, times, times_conjugate

ALL_LANES = 0xFFFF  # a mask with a bit for each lane of the widest vector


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
    """Where the tiles lie in a flat (samples, groups, channels, *size). Their count is even.

    Attributes:
        corners: The offset of each tile, in the first channel.
        rows: The offset of each row from its tile's corner.
        kinds: For each tile, its row of `widths`. The tiles at the ends of an axis are cut short.
        widths: How many cells of each row exist. The others read as zeros, and are not written.
        channels: The channels in a group.
    """

    corners: Array
    rows: Array
    kinds: Array
    widths: Array
    channels: int
    group_step: int
    channel_step: int


class Part(NamedTuple):
    """One real tile of one channel: the array from its corner on, and the widths of its rows."""

    cells: Array
    widths: Array


@callee
def transform_kernels(
    worker: int, first: int, stop: int, arrays: Any, places: Places, plan: Plan
) -> None:
    """Fill `bins`, (bands, kernels, line), so that each band's products read it in order."""
    bins, w, workspaces = arrays
    tile = workspaces[worker, 0]
    kernels = places.channels
    line_size = 2 * lanes(tile) * plan.columns
    for k in range(first, stop):
        _read_strips(tile, _pair(w, places, 0, k, 0), places.rows, plan)
        for band in range(plan.rows // lanes(tile)):
            _band_to_line(offset(bins, (band * kernels + k) * line_size), tile, band, plan)


@callee
def correlate_tiles(
    worker: int, first: int, stop: int, arrays: Any, targets: Places, sources: Places, plan: Plan
) -> None:
    """Correlate some pairs of tiles. Each channel has a tile and a line, and one line is spare."""
    y, x, bins, all_tiles, all_lines = arrays
    tiles = all_tiles[worker]
    lines = all_lines[worker]
    inputs = sources.channels
    outputs = targets.channels
    spare_line = lines[inputs]
    bands = plan.rows // lanes(bins)
    band_size = len(bins) // bands
    filter_size = inputs * lines.shape[1]  # one output's bins in one band
    for item in range(first, stop):
        group, pair = divmod(item, len(sources.corners) // 2)
        for i in range(inputs):
            _read_strips(tiles[i], _pair(x, sources, group, i, pair), sources.rows, plan)

        for band in range(bands):
            for i in range(inputs):
                _band_to_line(lines[i], tiles[i], band, plan)
            for o in range(outputs):
                start = band * band_size + (group * outputs + o) * filter_size
                # The last output may overwrite an input's line, which spares the cache.
                total = lines[0] if o == outputs - 1 else spare_line
                _multiply(total, lines[:inputs], offset(bins, start))
                _line_to_band(tiles[o], total, band, plan)

        for o in range(outputs):
            _write_strips(_pair(y, targets, group, o, pair), tiles[o], targets.rows, plan)


@callee
def sum_squares(worker: int, first: int, stop: int, sums: Array, x: Array, places: Places) -> None:
    """Find Σx² for some pairs of tiles of the first channel, in the dtype of `sums`."""
    for pair in range(first, stop):
        total = splat(sums, 0)
        for part in _pair(x, places, 0, 0, pair):
            for r in range(len(places.rows)):
                row = splat(sums, 0)
                for c in range(0, part.widths[r], lanes(sums)):
                    cells = _load(sums, part, places.rows, r, c)
                    row += cells * cells
                total += row
        sums[pair] = sum_lanes(total)


@inline
def _pair(array: Array, places: Places, group: int, channel: int, pair: int) -> tuple[Part, Part]:
    cells = offset(array, group * places.group_step + channel * places.channel_step)
    first = 2 * pair
    real = Part(offset(cells, places.corners[first]), places.widths[places.kinds[first]])
    second = first + 1
    imaginary = Part(offset(cells, places.corners[second]), places.widths[places.kinds[second]])
    return real, imaginary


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
def _read_strips(tile: Array, pair: tuple[Part, Part], rows: Array, plan: Plan) -> None:
    """Copy a pair into the strips, and transform each while it is in cache."""
    n = lanes(tile)
    real, imaginary = pair
    for column in range(0, plan.columns, n):
        strip = offset(tile, column // n * plan.pitch)
        for r in range(plan.rows):
            prefetch(real.cells, rows[r] + column + 2 * n)
            prefetch(imaginary.cells, rows[r] + column + 2 * n)
            cells = (_load(tile, real, rows, r, column), _load(tile, imaginary, rows, r, column))
            put(strip, r, cells)
        if column < max(real.widths[0], imaginary.widths[0]):  # or else it holds only zeros
            inner = plan.rows
            for length in plan.lengths:
                inner //= length
                forward(strip, plan.rows, length, inner, plan.roots)


@routine
def _write_strips(pair: tuple[Part, Part], tile: Array, rows: Array, plan: Plan) -> None:
    """Transform the strips back, and keep the outputs that did not wrap round."""
    n = lanes(tile)
    real, imaginary = pair
    scale = splat(tile, 1 / (plan.rows * plan.columns))
    for column in range(0, max(real.widths[0], imaginary.widths[0]), n):
        strip = offset(tile, column // n * plan.pitch)
        inner = plan.rows
        for length in plan.lengths:
            inner //= length
            inverse(strip, plan.rows, length, inner, plan.roots)
        for r in range(plan.rows):
            sums = get(strip, r)
            _store(real, rows, r, column, sums[0] * scale)
            _store(imaginary, rows, r, column, sums[1] * scale)


@inline
def _load(like: Array, part: Part, rows: Array, row: int, column: int) -> Vector:
    count = part.widths[row] - column
    if count >= lanes(like):
        return load_as(like, part.cells, rows[row] + column, ALL_LANES)
    if count > 0:
        return load_as(like, part.cells, rows[row] + column, first_lanes(count))
    return splat(like, 0)


@inline
def _store(part: Part, rows: Array, row: int, column: int, vector: Vector) -> None:
    count = part.widths[row] - column
    if count > 0:
        prefetch(part.cells, rows[row] + column + 2 * lanes(part.cells))
        store_rounded(part.cells, rows[row] + column, first_lanes(count), vector)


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
