"""Dask arrays. Each chunk gets its neighbours' cells from Dask, and is filtered alone."""

from functools import partial
from typing import Any

import numpy as np

from ..dtypes import Array
from ..geometry import repeated_cells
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

    # Dask's own borders lack a mode, and cannot be uneven or larger than the data.
    padded = data.astype(np.result_type(job.kernel.real[0], data.dtype)) if border.value else data
    for axis, taps in enumerate(job.kernel_shape):
        padded = _with_border(padded, axis, taps, border)
    depths = {axis: (taps // 2, (taps - 1) // 2) for axis, taps in enumerate(job.kernel_shape)}
    overlapping = da.overlap.overlap(padded, depths, boundary="none", allow_rechunk=False)

    chunks = []
    for sizes, taps in zip(overlapping.chunks, job.kernel_shape):
        chunks.append(tuple(size - taps + 1 for size in sizes))
    filter_chunk = partial(job.run, border=Border.none(data.ndim))
    meta = np.empty((0,) * data.ndim, job.dtype)
    result = overlapping.map_blocks(filter_chunk, chunks=tuple(chunks), meta=meta)
    return result.rechunk(data.chunks) if result.shape == data.shape else result


def _with_border(data: Any, axis: int, taps: int, border: Border) -> Any:
    """Add one axis's border to its outer chunks, and join chunks shorter than the kernel."""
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
    joined = da.overlap.ensure_minimum_chunksize(taps, sizes)
    return da.concatenate(parts, axis).rechunk({axis: tuple(joined)})
