"""What `numba` and `winograd` share: vectors, compilation, threads and the microkernel.

    microkernel  the loop that does nearly all the arithmetic; start here
    memory       aligned arrays, and copies between layouts
    team         the threads

The others are tools, and the rest can be read without them: `vectors`, `jit`, `disk_cache`, `host`
and `peak`.
"""

try:
    import numba  # noqa: F401
except ImportError as error:
    raise ImportError(f"{error}; install or repair it with `pip install -U numba`") from error
