"""A MkDocs hook that puts Python and the editor into the site, as the folder `run/`.

What it fetches or builds is kept in `.cache/`, under a hash of the files that it was made from.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import skimage.data
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "docs" / "assets" / "run"
CACHE = ROOT / ".cache" / "run"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
PLATFORM = ["--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14"]
PYODIDE = ("pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json")


def on_files(files, config):
    for name, content in runtime().items():
        files.append(File.generated(config, f"run/{name}", content=content))
    return files


def runtime():
    """Return the content of each file, by name."""
    modules = cached(fetch_packages, SOURCES.glob("package*.json")) / "node_modules"
    archives = [
        *cached(fetch_wheels, [SOURCES / "requirements.txt"]).glob("*.whl"),
        *cached(build_wheel, wheel_sources()).glob("*.whl"),
        cached(pack_photos, [SOURCES / "skimage_data.py"]) / "photos.zip",
    ]
    paths = [*archives, *(modules / "pyodide" / name for name in PYODIDE)]
    contents = {path.name: path.read_bytes() for path in paths}
    downloads = {
        "archives": [path.name for path in archives],
        "bytes": sum(map(len, contents.values())),
    }
    worker = ["--format=esm", "--external:node:*", "--external:ws", "--loader:.py=text"]
    return contents | {
        # Not a module, since a page that is opened as a file may not load one.
        "page.js": bundle("page.js", modules, "--format=iife"),
        "worker.js": bundle(
            "worker.js", modules, *worker, f"--define:DOWNLOADS={json.dumps(downloads)}"
        ),
        "run.css": (SOURCES / "run.css").read_bytes(),
        "licenses.txt": licenses(modules),
    }


def cached(make, inputs):
    """Return the folder that `make` fills. It runs only if its inputs, or this file, changed."""
    digest = hashlib.sha256()
    for path in sorted([*inputs, Path(__file__).resolve()]):
        digest.update(path.name.encode() + path.read_bytes())
    folder = CACHE / make.__name__ / digest.hexdigest()[:16]
    if not folder.exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        unfinished = folder.with_name("unfinished")
        unfinished.mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def call(purpose, *command, **options):
    """Return what a command prints, or stop the build and say what it was for."""
    if not (program := shutil.which(command[0])):
        raise PluginError(f"could not {purpose}: {command[0]} is not installed")
    run = subprocess.run([program, *command[1:]], capture_output=True, **options)
    if run.returncode:
        raise PluginError(f"could not {purpose}:\n{run.stderr.decode(errors='replace')}")
    return run.stdout


def fetch_packages(folder):
    for path in SOURCES.glob("package*.json"):
        shutil.copy(path, folder)
    call("fetch Pyodide and the editor", "npm", "ci", "--ignore-scripts", cwd=folder)


def fetch_wheels(folder):
    wanted = ["--requirement", SOURCES / "requirements.txt", "--no-deps", "--only-binary=:all:"]
    call("fetch NumPy for the browser", *PIP, "download", *wanted, *PLATFORM, "--dest", folder)


def wheel_sources():
    code = [path for name in ("convref", "backends") for path in (ROOT / name).rglob("*.py")]
    return [*code, ROOT / "pyproject.toml", ROOT / "README.md", ROOT / "LICENSE"]


def build_wheel(folder):
    """Build this checkout without its Cython extensions, which leaves pure Python."""
    with TemporaryDirectory() as temporary:
        for path in wheel_sources():
            copy = temporary / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        project = Path(temporary, "pyproject.toml")
        extension = r"\[\[tool\.setuptools\.ext-modules\]\]\n(?:.+\n)+"
        project.write_text(re.sub(extension, "", project.read_text("utf-8")), "utf-8")
        options = ["--no-deps", "--no-build-isolation", "--wheel-dir", folder]
        call("build convref for the browser", *PIP, "wheel", *options, temporary)


def pack_photos(folder):
    with ZipFile(folder / "photos.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("skimage/__init__.py", "")
        archive.write(SOURCES / "skimage_data.py", "skimage/data.py")
        for name in ("camera", "chelsea"):
            with archive.open(f"skimage/{name}.npy", "w") as file:
                np.save(file, getattr(skimage.data, name)())


def bundle(entry, modules, *options):
    command = [modules / ".bin" / "esbuild", SOURCES / entry, "--bundle", "--minify", *options]
    return call(f"bundle {entry}", *command, env=os.environ | {"NODE_PATH": str(modules)})


def licenses(modules):
    """Bundling drops the packages' licences, which must travel with their code."""
    notices = ["Pyodide: MPL-2.0. Its source is at https://github.com/pyodide/pyodide"]
    for path in sorted([*modules.glob("*/LICENSE"), *modules.glob("@*/*/LICENSE")]):
        notices.append(f"{path.parent.relative_to(modules)}\n\n{path.read_text('utf-8')}")
    return "\n\n".join(notices)
