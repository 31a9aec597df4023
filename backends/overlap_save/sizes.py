"""How large the tiles are, and how many make a *block*, which one thread takes at a time.

Both follow from the shapes alone, so results do not depend on the number of threads.
Costs are counted in the multiply-adds that a direct sum would do in the same time.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import log2, prod

from convref.geometry import Shape, ceil_div, valid_shape

from ..simd.host import lane_count
from ..simd.memory import round_up

BUTTERFLY_COST = 4.5  # for each cell and each factor of two in a tile's size, there and back
COPY_COST = 40  # of taking a cell into a block, and its output out again
PRODUCT_COST = 12  # of one bin, for a pair of channels
CACHED_BYTES = 2**19  # of a complex tile that stays in cache
SLOWDOWN = 0.15  # of the transforms, for each doubling of a tile beyond that

BLOCK_CELLS = 2**19  # enough to dwarf the Python around a block
FEWEST_BLOCKS = 8  # if there are enough tiles, so that the threads end together
ONE_BLOCK_CELLS = 2**20  # up to this size a job is one block, and the threads share its tiles


def transform_cost(tile: Shape, itemsize: int) -> float:
    """Return the cost of transforming one real tile, and transforming it back."""
    cells = prod(tile)
    doublings = max(log2(2 * cells * itemsize / CACHED_BYTES), 0)
    return BUTTERFLY_COST * cells * log2(cells) * (1 + SLOWDOWN * doublings)


def tile_count(samples: int, positions: Shape, taps: Shape, tile: Shape) -> int:
    """Return the real tiles that a job transforms, with the empty halves of odd pairs."""
    tiles_along = (samples, *map(ceil_div, positions, valid_shape(tile, taps)))
    if prod(tiles_along) * prod(tile) <= ONE_BLOCK_CELLS:
        return round_up(prod(tiles_along), 2)
    paired = tiles_along[_pairing_axis(tiles_along)]
    return prod(tiles_along) // paired * round_up(paired, 2)


@lru_cache(maxsize=256)
def choose_tile(
    samples: int,
    positions: Shape,
    taps: Shape,
    itemsize: int,
    most_cells: int,
    inputs: int = 1,
    outputs: int = 1,
) -> Shape:
    """Return a cheap tile. It has at most `most_cells`, unless even the smallest has more.

    >>> choose_tile(1, (2000, 3000), (63, 63), itemsize=4, most_cells=2**20)
    (256, 256)
    """

    def cost(tile: Shape) -> float:
        # Count on two threads. They take two pairs at once, and both wait for the kernels' spectra.
        tiles = round_up(tile_count(samples, positions, taps, tile), 4)
        per_channel = transform_cost(tile, itemsize) + COPY_COST * prod(tile)
        per_tile = per_channel * (inputs + outputs) / 2
        per_tile += PRODUCT_COST * prod(tile) * inputs * outputs
        return tiles * per_tile + 2 * transform_cost(tile, itemsize) * inputs * outputs

    tile = smallest_tile(taps)
    best = tile
    while 2 * prod(tile) <= most_cells:
        tile = min(_doubled(tile), key=cost)
        best = min(best, tile, key=cost)
    return best


def smallest_tile(taps: Shape) -> Shape:
    """Return powers of two that hold the kernel, and make at least `lanes` rows and columns."""
    n = lane_count(4)
    tile = [1 << (count - 1).bit_length() for count in taps]
    if len(tile) == 1:
        return (max(tile[0], n * n),)
    tile[-1] = max(tile[-1], n)
    tile[-2] *= max(n // prod(tile[:-1]), 1)
    return tuple(tile)


def _doubled(tile: Shape) -> Iterator[Shape]:
    """Yield the tile with each axis doubled in turn. The last comes first: it wins a tie."""
    for axis in reversed(range(len(tile))):
        yield (*tile[:axis], 2 * tile[axis], *tile[axis + 1 :])


@lru_cache(maxsize=256)
def block_shape(positions: Shape, steps: Shape, tile_cells: int) -> Shape:
    """Return the positions in a block, where a tile gives `steps` of them along each axis."""
    tiles_along = tuple(map(ceil_div, positions, steps))
    if prod(tiles_along) * tile_cells <= ONE_BLOCK_CELLS:
        return positions
    most = min(BLOCK_CELLS // tile_cells, prod(tiles_along) // FEWEST_BLOCKS)
    counts = [1] * len(tiles_along)
    counts[_pairing_axis(tiles_along)] = 2
    for axis in reversed(range(len(tiles_along))):
        while counts[axis] < tiles_along[axis] and 2 * prod(counts) <= most:
            counts[axis] *= 2
    return tuple(count * step for count, step in zip(counts, steps))


def _pairing_axis(tiles_along: Shape) -> int:
    """Return the axis whose tiles go into pairs with the least waste."""
    wasted_shares = [1 / count if count % 2 else 0 for count in tiles_along]
    last_first = reversed(range(len(tiles_along)))  # so that the last axis wins a tie
    return min(last_first, key=lambda axis: wasted_shares[axis])
