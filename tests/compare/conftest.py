"""A PNG writer that shares nothing with the libraries under test."""

import struct
import zlib

import numpy as np
import pytest

# Each pass's first row and column, and its steps.
ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)


def packed(row, bits):
    digits = row.reshape(-1, 1).astype(int) >> np.arange(bits)[::-1] & 1
    return np.packbits(digits).tobytes()


@pytest.fixture
def write_png(tmp_path):
    def write_png(samples, bits, interlaced=False, **extra_chunks):
        height, width, count = np.atleast_3d(samples).shape
        kind = 3 if "PLTE" in extra_chunks else {1: 0, 2: 4, 3: 2, 4: 6}[count]
        passes = [samples[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [samples]
        rows = [b"\0" + packed(row, bits) for each in passes if each.size for row in each]
        chunks = {
            "IHDR": struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, interlaced),
            **extra_chunks,
            "IDAT": zlib.compress(b"".join(rows)),
            "IEND": b"",
        }
        data = b"\x89PNG\r\n\x1a\n"
        for name, content in chunks.items():
            chunk = name.encode() + content
            data += struct.pack(">I", len(content)) + chunk + struct.pack(">I", zlib.crc32(chunk))
        (tmp_path / "in.png").write_bytes(data)
        return tmp_path / "in.png"

    return write_png
