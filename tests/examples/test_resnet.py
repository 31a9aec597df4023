"""The ResNet script. Only the tests marked `weights` use the network."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import resnet
import resnet_weights
import skimage.data
from numpy.testing import assert_allclose
from PIL import Image
from resnet_model import weight_shapes
from safetensors.numpy import save_file

EXAMPLES = Path(resnet.__file__).parent
CAT = Path(skimage.data.data_dir) / "chelsea.png"


def run_script(*arguments, **settings):
    command = [sys.executable, resnet.__file__, CAT, *arguments]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


def refusal(*arguments):
    with pytest.raises(SystemExit) as stop:
        resnet.main([*map(str, arguments), "--backend", "numpy"])
    (line,) = stop.value.code.splitlines()
    return line


def blank_weights():
    """Return weights that answer every photo with classes 999, 998 and so on."""
    weights = {name: np.zeros(shape, np.uint8) for name, shape in weight_shapes().items()}
    weights["fc.bias"] = np.arange(1000, dtype=np.float16)
    return weights


@pytest.mark.parametrize(
    ("config", "first_line", "notes"),
    [
        ({"id2label": {i: f"kind {i}, alias" for i in range(1000)}}, "0.632  kind 999", 0),
        ({"architecture": "resnet18"}, "0.632  class 999", 1),
        (None, "0.632  class 999", 1),
    ],
)
def test_a_folder_needs_no_hub(config, first_line, notes, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(resnet_weights, "hub", None)
    save_file(blank_weights(), tmp_path / "model.safetensors")
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    resnet.main([str(CAT), "--backend", "numpy", "--weights", str(tmp_path)])
    out, err = capsys.readouterr()
    assert out.splitlines()[0] == first_line
    assert len(out.splitlines()) == 5
    assert len(err.splitlines()) == err.count("shown by number") == notes


def test_bad_weights(tmp_path):
    path, arguments = tmp_path / "model.safetensors", (CAT, "--weights", tmp_path)
    assert f"there is no file {path}" in refusal(*arguments)
    path.write_text("version of a Git LFS pointer")
    assert f"cannot read {path}" in refusal(*arguments)
    save_file({"conv1.weight": np.zeros(3)}, path)
    assert "no conv1.weight of shape (64, 3, 7, 7)" in refusal(*arguments)
    save_file(blank_weights() | {"layer1.2.conv1.weight": np.zeros(3)}, path)
    assert "also has 'layer1.2.conv1.weight'" in refusal(*arguments)


def test_bad_photos(tmp_path):
    photo, weights = tmp_path / "cat.png", ("--weights", tmp_path)
    assert f"cannot read {photo}" in refusal(photo, *weights)
    photo.write_bytes(CAT.read_bytes()[:5000])
    assert "truncated" in refusal(photo, *weights)
    np.save(tmp_path / "array.npy", np.ones((8, 8)))
    assert "not a photo" in refusal(tmp_path / "array.npy", *weights)
    photo.write_bytes(CAT.read_bytes())
    assert "would overwrite the photo" in refusal(photo, "--saliency", photo, *weights)


@pytest.mark.parametrize("offline", ["1", "0"])
def test_no_network_and_no_cache_is_one_line(offline, tmp_path):
    with socket.socket() as dead_hub:
        dead_hub.bind(("127.0.0.1", 0))  # never listens, so it refuses every connection
        result = run_script(
            "--backend=numpy",
            HF_HUB_OFFLINE=offline,
            HF_HOME=str(tmp_path),
            HF_HUB_CACHE=str(tmp_path),
            HF_ENDPOINT=f"http://127.0.0.1:{dead_hub.getsockname()[1]}",
            no_proxy="*",
        )
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert "is not cached and cannot be downloaded" in line


def test_an_unreachable_hub_is_asked_once(monkeypatch):
    def unreachable(url):
        raise ConnectionError(url)

    monkeypatch.setattr(resnet_weights.hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(resnet_weights.hub, "get_hf_file_metadata", unreachable)
    monkeypatch.setattr(resnet_weights.hub, "hf_hub_download", lambda *_: pytest.fail("it retries"))
    assert "ConnectionError" in refusal(CAT)


@pytest.mark.weights
def test_the_docs_show_what_the_script_gives(be, tmp_path):
    if be.name == "naive":
        pytest.skip("1.8 billion products are too many for the loops")
    result = run_script("--backend", be.name, "--saliency", tmp_path / "map.png")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("0.961  Egyptian cat\n")
    assert result.stdout == (EXAMPLES / "resnet-output.txt").read_text()
    with (
        Image.open(tmp_path / "map.png") as new,
        Image.open(EXAMPLES / "resnet-saliency.png") as old,
    ):
        # In float32 a few cells fall on the other side of a relu, so compare the mean, of 255.
        assert_allclose(np.abs(np.asarray(new, int) - np.asarray(old, int)).mean(), 0, atol=1)
