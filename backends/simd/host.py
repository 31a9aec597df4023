"""What this processor offers: the width of its vectors, and its registers."""

import os
import platform

from llvmlite.binding import get_host_cpu_features

_FEATURES = get_host_cpu_features()
_IS_ARM = platform.machine().lower() in ("arm64", "aarch64")


def _vector_bits() -> int:
    # Any width runs on any processor, since LLVM splits a vector that is too wide.
    if forced := os.environ.get("CONVREF_VECTOR_BITS"):
        if forced not in ("128", "256", "512"):
            raise ValueError(f"CONVREF_VECTOR_BITS={forced} must be 128, 256 or 512")
        return int(forced)
    return 512 if _FEATURES.get("avx512f") else 256 if _FEATURES.get("avx") else 128


VECTOR_BITS = _vector_bits()
REGISTERS = 32 if VECTOR_BITS == 512 or _IS_ARM else 16
HAS_FREE_MASKS = VECTOR_BITS == 512  # a load or store of some lanes is as fast as one of all
CONVERTS_FLOAT16 = _IS_ARM or bool(_FEATURES.get("f16c"))


def lane_count(itemsize: int) -> int:
    """Return how many numbers of this many bytes fill a vector."""
    return VECTOR_BITS // 8 // itemsize
