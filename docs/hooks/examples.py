"""A MkDocs hook that makes the examples' output and pictures, where that needs no network."""

import io
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import skimage.data
from mkdocs.structure.files import File
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"
MARK = "<!-- the output of digits.py -->"


def on_files(files, config):
    for name, content in {"digits-loss.png": run_digits()[1], "resnet-input.png": cat()}.items():
        files.append(File.generated(config, f"examples/{name}", content=content))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace(MARK, f"```text\n{run_digits()[0]}```")


@cache
def run_digits():
    with TemporaryDirectory() as folder:
        plot = Path(folder) / "loss.png"
        command = [sys.executable, EXAMPLES / "digits.py", "--backend", "numpy", "--plot", plot]
        return subprocess.check_output(command, text=True), plot.read_bytes()


def cat():
    centre_crop = runpy.run_path(str(EXAMPLES / "resnet_photo.py"))["centre_crop"]
    picture = io.BytesIO()
    centre_crop(Image.fromarray(skimage.data.chelsea())).save(picture, "png")
    return picture.getvalue()
