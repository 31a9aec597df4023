"""Writes a folder of vectors, and destroys nothing that it did not write."""

import io
import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...dtypes import Array
from ..cases.case import Case
from ..settings import Settings
from . import exports
from .choosing import choose
from .header import header
from .manifest import (
    FORMAT,
    MANIFEST,
    REFERENCE,
    RESULTS,
    VERSION,
    describe,
    numbers,
    read_manifest,
)
from .vector import Vector
from .words import bits_of, write_words

FORMATS = ("npy", "hex", "c")


def write_vectors(
    folder: str | PathLike[str], format: str = "npy", count: int = 48, **keywords: Any
) -> dict[str, Any]:
    """Write test vectors, and return their manifest.

    Args:
        folder: A new or empty folder, or one that this function wrote before.
        format: `"npy"`, `"hex"` for `$readmemh`, or `"c"` for a header.
        count: How many to write. A narrow `only` may leave fewer.
        keywords: See [`Settings`][convref.testing.Settings].

    Raises:
        ValueError: An argument is not valid, or writing would spoil what is in the folder.
    """
    if format not in FORMATS:
        raise ValueError(f"format={format!r} is not one of {', '.join(FORMATS)}")
    if count < 1:
        raise ValueError(f"count={count} must be at least 1")
    folder, settings = Path(folder), Settings(**keywords)
    old = read_manifest(folder) if folder.exists() and any(folder.iterdir()) else {}

    cases, untested = choose(settings, count)
    vectors = [Vector.of(f"{number:03}", case) for number, case in enumerate(cases)]
    rounding = (settings.rounding or Case.rounding) if settings.op == "convolve_quantized" else None
    reference = io.BytesIO()
    np.savez(reference, **numbers(vectors))
    files = {REFERENCE: reference.getvalue(), **dict(_files(vectors, format, rounding))}
    text = json.dumps(
        {
            "format": FORMAT,
            "version": VERSION,
            "seed": settings.seed,
            "rounding": rounding,
            "rounding_is_required": settings.rounding is not None,
            "untested": untested,
            "vectors": [describe(vector) for vector in vectors],
            "files": {name: sha256(content).hexdigest() for name, content in files.items()},
        },
        indent=1,
    )
    new: dict[str, Any] = json.loads(text)

    for path in _replaceable(folder, old, new):
        path.unlink()
    (folder / RESULTS).mkdir(parents=True, exist_ok=True)
    # The manifest goes first, so that a folder left half written is still known as ours.
    for name, content in {MANIFEST: f"{text}\n".encode(), **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return new


def _replaceable(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> list[Path]:
    """Return the files of an earlier run, or raise `ValueError` if the user's are in the way."""
    ours = old.get("files", {})
    is_same = (
        old.get("vectors") == new["vectors"] and ours.get(REFERENCE) == new["files"][REFERENCE]
    )
    if not is_same and any(path.suffix in (".hex", ".npy") for path in folder.glob(f"{RESULTS}/*")):
        raise ValueError(
            f"{folder / RESULTS} holds results of other vectors; move them, or use a new folder"
        )
    # Names come from the folder itself, so that no manifest can point outside it.
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    paths = {name: path for name, path in found.items() if name in ours or name in new["files"]}
    for name, path in paths.items():
        if sha256(path.read_bytes()).hexdigest() != ours.get(name):
            raise ValueError(f"{path} is not as convref wrote it; move it, or use a new folder")
    return list(paths.values())


def _files(
    vectors: Sequence[Vector], format: str, rounding: str | None
) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file for the other side."""
    if format == "c":
        yield "vectors.h", header(vectors, rounding).encode()
        return
    yield f"inputs/count.{format}", _encoded(np.array([len(vectors)], np.int32), format)
    for vector in vectors:
        layer = np.hstack([*exports.layer(vector).values()], dtype=np.int32)
        parts = {
            "inputs": {"layer": layer} | exports.inputs(vector),
            "expected": exports.expected(vector, rounding),
        }
        for part, arrays in parts.items():
            for name, array in arrays.items():
                yield f"{part}/{vector.name}_{name}.{format}", _encoded(array, format)


def _encoded(array: Array, format: str) -> bytes:
    if format == "hex":
        return write_words(array).encode()
    file, array = io.BytesIO(), np.ascontiguousarray(array)
    np.save(file, bits_of(array) if array.dtype.name == "bfloat16" else array)  # .npy has no such
    return file.getvalue()
