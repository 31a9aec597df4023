"""dw, on the forward pass's microkernel and tables. The two tables change places:

    y    rows are positions     terms are input channels and taps     b is a panel of w
    dw   rows are those terms   terms are the positions               b is a panel of dy

Where dw is too small to share out, runs of blocks go to separate copies of it, which are then
added. The runs depend on the shapes alone, so the order of the sums does not depend on the threads.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, ceil_div, slices

from ..simd.jit import callee
from ..simd.memory import aligned_empty, clear, copy_matrix
from ..simd.microkernel import multiply
from ..simd.team import Loop
from ..simd.vectors import tail
from .dense import LONGEST_ITEM, Blocking, allocate_tables, channels_first, choose_blocking
from .problem import Problem
from .tables import Tables, find_rows, terms_of
from .weights import cut_into_panels, locate

MOST_ROWS = 512  # in a block, so that its panel of dy stays in cache
ENOUGH_ITEMS = 16
COPIES_BYTES = 8 * 2**20


class Copies:
    """Runs a loop nest whose items are `parts` of each copy of dw, and adds the copies up."""

    def __init__(
        self,
        nest: Callable[..., None],
        p: Problem,
        tables: Tables,
        parts: int,
        wanted: int,
        threads: int,
    ) -> None:
        self._shape, self._dtype = (p.groups * p.outputs, p.inputs, p.taps), p.dtype
        self._count = max(
            min(wanted, COPIES_BYTES // (prod(self._shape) * p.dtype.itemsize), tables.blocks), 1
        )
        # Ctrl-C waits for an item to end, so a long sum is taken in rounds.
        self._rounds = slices(
            tables.blocks, LONGEST_ITEM * self._count * parts * tables.blocks // p.work
        )
        self.loop = Loop(nest, self._count * parts, p.work // len(self._rounds), threads)

    def __call__(self, shape: Shape, *arguments: object) -> Array:
        total = None
        for blocks in self._rounds:
            copies = np.empty((self._count, prod(shape)), self._dtype)
            self.loop(copies, blocks.start, blocks.stop - blocks.start, *arguments)
            dw = copies.sum(axis=0) if self._count > 1 else copies[0]
            total = dw if total is None else np.add(total, dw, out=total)
        return np.reshape(total, shape)  # type: ignore[arg-type]


class DenseGradient:
    """The plan of one weight gradient. Call it with dw's shape, and flat x and dy."""

    def __init__(self, p: Problem, threads: int) -> None:
        panels = cut_into_panels(p)
        in_place = p.target_last and panels.outputs % panels.width == 0  # no load passes the end
        self._blocking = b = choose_blocking(p, MOST_ROWS, in_place)
        parts = panels.total * ceil_div(p.inputs, b.tables.channels)
        self._copies = Copies(
            _loop_nest, p, b.tables, parts, ceil_div(ENOUGH_ITEMS, parts), threads
        )
        self._scratch = (b.tables.most_rows + b.tables.channels * p.taps) * panels.width

    def __call__(self, shape: Shape, x: Array, dy: Array) -> Array:
        workers = self._copies.loop.workers
        scratch = aligned_empty((workers, self._scratch), x.dtype)
        return self._copies(
            shape, x, dy, self._blocking, scratch, *allocate_tables(self._blocking.tables, workers)
        )


@callee
def _loop_nest(
    worker: int,
    first: int,
    stop: int,
    copies: Array,
    first_block: int,
    blocks: int,
    x: Array,
    dy: Array,
    b: Blocking,
    scratch: Array,
    all_rows: Array,
    all_starts: Array,
) -> None:
    tables, panels, positions, starts = b.tables, b.panels, all_rows[worker], all_starts[worker]
    width, parts = panels.width, ceil_div(panels.inputs, tables.channels)
    sums, buffer = scratch[worker], tail(scratch[worker], tables.channels * panels.taps * width)
    for item in range(first, stop):
        (copy, panel), part = divmod(item // parts, panels.total), item % parts
        (group, column, columns), channel = locate(panels, panel), part * tables.channels
        channels = min(tables.channels, panels.inputs - channel)
        a = tail(x, (group * panels.inputs + channel) * b.channel_step + column * b.column_step)
        clear(sums, channels * panels.taps * width)
        if columns < width:
            clear(buffer, tables.most_rows * width)

        for block in range(copy * blocks // len(copies), (copy + 1) * blocks // len(copies)):
            origin, size = find_rows(positions, starts, tables, first_block + block)
            upstream = tail(dy, origin + column) if b.in_place else buffer
            if b.is_last and not b.in_place:
                cells = tail(dy, origin // width * b.channels + column)
                copy_matrix(buffer, width, cells, b.channels, 1, size, columns)
            for done in range(0, 0 if b.is_last else size, b.positions):
                planes, count = (
                    tail(dy, channels_first(b, origin, done, column)),
                    min(size, b.positions),
                )
                copy_matrix(
                    tail(buffer, done * width), width, planes, 1, b.positions, count, columns
                )
            for c in range(len(tables.spans)):
                its_positions = positions[starts[c] : starts[c + 1]]
                if len(its_positions):
                    others = a, its_positions, upstream, columns, sums[:0], sums[:0]
                    multiply(b.kernels, sums, tables.terms[terms_of(tables, c, channels)], others)

        terms = panels.inputs * panels.taps
        filters = tail(copies[copy], column * terms + channel * panels.taps)
        copy_matrix(filters, terms, sums, 1, width, columns, channels * panels.taps)
