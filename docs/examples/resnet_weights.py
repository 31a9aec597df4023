"""Finds the weights and the class names: in a folder, in the hub's cache, or on the hub."""

import json
from pathlib import Path

import huggingface_hub as hub
import numpy as np
from resnet_model import CLASSES, Weights, weight_shapes
from safetensors import SafetensorError
from safetensors.numpy import load_file

WEIGHTS_REPOSITORY, WEIGHTS_FILE = "timm/resnet18.a1_in1k", "model.safetensors"
NAMES_REPOSITORY, NAMES_FILE = "microsoft/resnet-50", "config.json"  # timm's has no names


def load_weights(folder: Path | None = None) -> Weights:
    """Return the weights in float32. With a folder, the network is never used."""
    path = folder / WEIGHTS_FILE if folder else fetch(WEIGHTS_REPOSITORY, WEIGHTS_FILE)
    if not path.is_file():
        raise ValueError(f"there is no file {path}; --weights takes the folder that holds it")
    try:
        stored = load_file(path)
    except (OSError, SafetensorError, TypeError, AttributeError) as error:  # the last two: dtypes
        raise ValueError(f"cannot read {path}: {error}") from None
    shapes = weight_shapes()
    for name, shape in shapes.items():
        if name not in stored or stored[name].shape != shape:
            raise ValueError(f"{path} is not timm's ResNet-18: it has no {name} of shape {shape}")
    for name in sorted(stored.keys() - shapes.keys()):  # ResNet-34 has all of the above, and more
        if not name.endswith("num_batches_tracked"):
            raise ValueError(f"{path} is not timm's ResNet-18: it also has {name!r}")
    return {name: stored[name].astype(np.float32) for name in shapes}


def load_class_names(folder: Path | None = None) -> list[str]:
    """Return the first name of each ImageNet class."""
    path = folder / NAMES_FILE if folder else fetch(NAMES_REPOSITORY, NAMES_FILE)
    try:
        labels = json.loads(path.read_bytes())["id2label"]
        return [labels[str(index)].split(",")[0] for index in range(CLASSES)]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"found no id2label for {CLASSES} classes in {path}") from None


def fetch(repository: str, filename: str) -> Path:
    if isinstance(cached := hub.try_to_load_from_cache(repository, filename), str):
        return Path(cached)
    hub.logging.set_verbosity_error()
    try:
        # One request fails at once without a network, where a download would retry and wait.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename))
        return Path(hub.hf_hub_download(repository, filename))
    except Exception as error:  # the client lets out the errors of its HTTP library too
        raise ValueError(
            f"{filename} of {repository} is not cached and cannot be downloaded "
            f"({type(error).__name__}); go online, or pass --weights FOLDER"
        ) from None
