"""The inner kernels: each keeps a tile of sums in registers while it runs through their terms.

A scalar loop loads two numbers for each multiplication, and loading is the slow part. A tile of
R rows and V columns loads R + V values and does R · V multiplications with them.

A tile at the edge may have fewer real `rows`. It repeats the last one, and the extra is not used.
"""

from convref.dtypes import Array
from convref.geometry import ceil_div

from .host import REGISTERS
from .jit import routine
from .vectors import (
    lanes,
    load,
    load_splat,
    prefetch,
    registers,
    splat,
    store,
    sum_lanes_of_each,
    tail,
)

# A tile is ((0, 1, ...), (0, 1, ...)): its rows and its columns. A tuple's length is part of its
# type, so Numba compiles each shape apart, and LLVM unrolls the loops over it.
Tile = tuple[tuple[int, ...], tuple[int, ...]]

SUMS = REGISTERS * 3 // 4  # the other registers hold what is being multiplied


def choose_tile(channels: int, most_columns: int) -> Tile:
    """Return the tile that computes this many output channels in the fewest cycles."""

    def cycles(rows: int) -> float:
        columns = min(SUMS // rows, most_columns)
        loads = rows + 2 * columns  # a column's vector straddles two cache lines
        return ceil_div(channels, rows) * max(rows * columns, loads) / columns

    rows = min((rows for rows in (8, 4, 3, 2, 1) if SUMS // rows >= 3), key=cycles)
    return tuple(range(rows)), tuple(range(min(SUMS // rows, most_columns)))


@routine
def weighted_sums(
    results: Array,
    results_pitch: int,
    tile: Tile,
    rows: int,
    bias: Array,
    w: Array,
    w_pitch: int,
    w_offsets: Array,
    x: Array,
    x_offsets: Array,
    ahead: int | None = None,
) -> None:
    """results[r, p] = bias[r] + Σ over k of  w[r, w_offsets[k]] · x[x_offsets[k] + p].

    Rows are output channels. Columns are vectors of neighbouring positions p.
    Weights that will not be in cache can be asked for early, from `ahead` numbers further on.
    """
    height, width = len(tile[0]), len(tile[1])
    sums = registers(x, tile)
    for r in range(height):
        for v in range(width):
            sums[r * width + v] = load_splat(bias, min(r, rows - 1))
    for k in range(len(x_offsets)):
        if ahead is not None:  # decided when compiling
            prefetch(w, w_offsets[k] + ahead)
        cells = tail(x, x_offsets[k])
        for r in range(height):
            weight = load_splat(tail(w, min(r, rows - 1) * w_pitch), w_offsets[k])
            for v in range(width):
                sums[r * width + v] += weight * load(cells, v * lanes(x))
    for r in range(height):
        for v in range(width):
            store(results, r * results_pitch + v * lanes(x), sums[r * width + v])


@routine
def dot_products(
    dw: Array,
    dw_pitch: int,
    totals: Array,
    tile: Tile,
    rows: int,
    dy: Array,
    dy_pitch: int,
    x: Array,
    x_offsets: Array,
    length: int,
) -> None:
    """dw[r, k] += Σ over p < length of  dy[r, p] · x[x_offsets[k] + p].

    Rows are output channels and columns are terms k. Each lane sums its own share of p.
    """
    height, width = len(tile[0]), len(tile[1])
    columns = min(width, len(x_offsets))
    sums = registers(x, tile)
    for i in range(height * width):
        sums[i] = splat(x, 0)
    for p in range(0, length, lanes(x)):
        for r in range(height):
            upstream = load(tail(dy, min(r, rows - 1) * dy_pitch), p)
            for k in range(width):
                sums[r * width + k] += upstream * load(tail(x, x_offsets[min(k, columns - 1)]), p)
    sum_lanes_of_each(sums, tile)
    for i in range(ceil_div(height * width, lanes(x))):
        store(totals, i * lanes(x), sums[i])
    for r in range(min(height, rows)):
        row = tail(dw, r * dw_pitch)
        for k in range(width):
            if k < columns:
                row[k] += totals[r * width + k]
