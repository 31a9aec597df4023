"""Atomic writes: a failure leaves the old file as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """Yield a temporary name on the file system of `path`, where renaming is atomic."""
    with TemporaryDirectory(prefix=".convref-", dir=Path(os.path.realpath(path)).parent) as folder:
        yield Path(folder, path.name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to. Only if that succeeds does the file take the place of `path`."""
    with draft_beside(path) as draft:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(os.path.realpath(path))  # a symbolic link stays one
