"""The speed limit: multiply-adds on registers alone, with nothing to load or store."""

import numpy as np

from convref.dtypes import Array
from convref.threads import share_work

from .host import lane_count
from .jit import kernel
from .tiles import Tile
from .vectors import registers, splat, sum_lanes

STEPS = 2_000_000
# Twelve sums that do not wait for each other hide the latency of any multiply-add unit.
TILE: Tile = (0, 1, 2, 3), (0, 1, 2)


def multiply_add_registers(threads: int) -> int:
    """Keep each thread's arithmetic units busy for a moment. Return the operations done."""
    share_work(lambda _: _spin(np.full(1, 0.5, np.float32), TILE, STEPS), threads, threads)
    return threads * STEPS * len(TILE[0]) * len(TILE[1]) * lane_count(4) * 2


@kernel
def _spin(seed: Array, tile: Tile, steps: int) -> None:
    count = len(tile[0]) * len(tile[1])
    sums, factor = registers(seed, tile), splat(seed, seed[0])
    for i in range(count):
        sums[i] = splat(seed, i)
    for _ in range(steps):
        for i in range(count):
            sums[i] = sums[i] * factor + factor
    for i in range(count):
        seed[0] += sum_lanes(sums[i])  # an unused sum would be optimised away
