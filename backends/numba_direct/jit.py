"""How this package compiles its functions, and keeps the machine code on disk."""

import os
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from .disk_cache import DiskCache
from .host import VECTOR_BITS

Function = TypeVar("Function", bound=Callable[..., Any])

CHECK_BOUNDS = bool(getattr(config, "BOUNDSCHECK", False))  # NUMBA_BOUNDSCHECK=1

# Compiled code allocates nothing, so it needs no reference counts (_nrt) and no GIL.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_MACHINE_CODE: dict[tuple[Any, Hashable], Any] = {}

if getattr(config, "DISABLE_JIT", False):
    raise ImportError(
        "its vector instructions exist only in compiled code; unset NUMBA_DISABLE_JIT"
    )

# A child forked while another thread compiles would wait for that thread's lock for ever.
if hasattr(os, "register_at_fork"):
    _lock: Any = global_compiler_lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _fingerprint(folder: Path) -> str:
    """Sum up what a kernel's machine code depends on: its package, this one, and the settings."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    sources = b"".join(path.read_bytes() for path in paths)
    return f"{zlib.crc32(sources):08x}_{VECTOR_BITS}{'_checked' * CHECK_BOUNDS}"


def kernel(function: Function) -> Function:
    """Compile a function for Python to call, on its first use with each dtype."""
    # A cache file is named after the function, so a name with a fingerprint keeps stale code out.
    function.__qualname__ += f"_{_fingerprint(Path(function.__code__.co_filename).parent)}"
    dispatcher: Any = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no directory is writable
        dispatcher._cache = DiskCache(function)
    return cast(Function, dispatcher)


def compiled_for(function: Any, key: Hashable, arguments: tuple[Any, ...]) -> Any:
    """Return a kernel's machine code for these arguments, whose types `key` must determine.

    Numba would work the types out at every call, which takes longer than a tiny convolution.
    """
    code = _MACHINE_CODE.get((function, key))
    if code is None:
        code = _MACHINE_CODE[function, key] = function.compile(tuple(map(numba.typeof, arguments)))
    return code


def routine(function: Function) -> Function:
    """Let compiled code call a function."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Let compiled code call a function, whose body is then copied into the caller.

    Like a `routine`, it stays a plain function for Python.
    """
    return register_jitable(forceinline=True, **_OPTIONS)(function)
