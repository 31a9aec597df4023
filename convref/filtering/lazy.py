"""Dask arrays. Each chunk gets its neighbours' cells from Dask, and is filtered alone."""

from functools import partial
from typing import Any

import numpy as np

from ..dtypes import Array
from ..geometry import Shape, repeated_cells
from .blocks import Border
from .job import Job


def is_lazy(data: Any) -> bool:
    """Whether the data is a Dask array, or an xarray object that holds one."""
    return hasattr(data, "__dask_graph__") and data.__dask_graph__() is not None


def as_dask_array(data: Any) -> Any:
    """Return lazy data as a Dask array whose shape is known."""
    import dask.array as da

    array = da.asarray(data)
    if np.isnan(array.shape).any():
        raise ValueError("data has chunks of unknown size; call its compute_chunk_sizes() first")
    return array


def empty_chunk(array: Any) -> Any:
    """Return an empty array of the class and dtype of the chunks."""
    from dask.array.utils import meta_from_array

    return meta_from_array(array)


def filter_lazily(job: Job, data: Any, border: Border) -> Any:
    """Return the result as a Dask array. With the data's shape, it has the data's chunks too."""
    import dask.array as da

    if not data.size:
        empty = job.run(np.empty(data.shape, data.dtype), border)
        return da.from_array(empty)

    # An axis that ends up as one chunk leaves its border to that chunk's own filter.
    shape = job.kernel.shape
    joined = tuple(map(_joined, data.chunks, shape))
    is_cut = [len(sizes) > 1 for sizes in joined]
    later = border.only_where([not cut for cut in is_cut])

    # Dask's own borders lack a mode, and cannot be uneven.
    padded = data.rechunk(joined)
    if border.value != 0:
        padded = padded.astype(np.result_type(job.kernel.dtype, data.dtype))
    depths = {}
    for axis in np.flatnonzero(is_cut).tolist():
        padded = _with_border(padded, axis, border)
        depths[axis] = (shape[axis] // 2, (shape[axis] - 1) // 2)
    overlapping = da.overlap.overlap(padded, depths, boundary="none", allow_rechunk=False)

    chunks = []
    for sizes, taps, pair in zip(overlapping.chunks, shape, later.pads):
        chunks.append(tuple(size + sum(pair) - taps + 1 for size in sizes))
    meta = np.empty((0,) * data.ndim, job.dtype)
    result = overlapping.map_blocks(partial(job.run, border=later), chunks=tuple(chunks), meta=meta)
    return result.rechunk(data.chunks) if result.shape == data.shape else result


def _joined(sizes: Shape, taps: int) -> Shape:
    """Join the chunks of one axis that are shorter than the kernel."""
    import dask.array as da

    if sum(sizes) <= taps:
        return (sum(sizes),)
    return tuple(da.overlap.ensure_minimum_chunksize(taps, [size for size in sizes if size]))


def _with_border(data: Any, axis: int, border: Border) -> Any:
    """Add one axis's border to its outer chunks."""
    import dask.array as da

    def strip(cells: Array) -> Any:
        if border.mode != "zeros":
            return da.take(data, repeated_cells(cells, length, border.mode), axis)
        shape = (*data.shape[:axis], len(cells), *data.shape[axis + 1 :])
        chunks = (*data.chunks[:axis], -1, *data.chunks[axis + 1 :])
        return da.full(shape, data.dtype.type(border.value), dtype=data.dtype, chunks=chunks)

    length = data.shape[axis]
    before, after = border.pads[axis]
    parts = [data]
    if before:
        parts.insert(0, strip(np.arange(-before, 0)))
    if after:
        parts.append(strip(np.arange(length, length + after)))
    sizes = list(data.chunks[axis])
    sizes[0] += before
    sizes[-1] += after
    return da.concatenate(parts, axis).rechunk({axis: tuple(sizes)})
