"""Name what is in a photo with ResNet-18, and show which pixels decided it."""

import argparse
import sys
from pathlib import Path

import numpy as np
from resnet_model import CLASSES, ResNet18
from resnet_photo import network_input, read_photo
from resnet_weights import load_class_names, load_weights

import convref
from convref.dtypes import Array


def classify(photo: Path, backend: str | None, weights: Path | None, saliency: Path | None) -> None:
    be = convref.get_backend(backend)
    x = network_input(read_photo(photo))
    if saliency and saliency.exists() and saliency.samefile(photo):
        raise ValueError(f"--saliency {saliency} would overwrite the photo")
    logits, backward = ResNet18(be, load_weights(weights))(x)

    try:
        names = load_class_names(weights)
    except ValueError as error:
        print(f"note: classes are shown by number: {error}", file=sys.stderr)
        names = [f"class {index}" for index in range(CLASSES)]
    probabilities = be.softmax(logits[0])
    top_five = np.argsort(-probabilities)[:5]
    for index in top_five:
        print(f"{probabilities[index]:.3f}  {names[index]}")

    if saliency:
        d_logits = np.zeros_like(logits)
        d_logits[0, top_five[0]] = 1
        draw_saliency(be, backward(d_logits)[0], saliency)


def draw_saliency(be: convref.Backend, dx: Array, path: Path) -> None:
    """Draw each pixel's largest gradient over the colours, blurred to hide the strides' grid."""
    from matplotlib.image import imsave

    strength = np.abs(dx).max(axis=0, keepdims=True)
    box = np.full((1, 1, 4, 4), 1 / 16)
    (blurred,) = be.convolve(strength, box, padding="same", padding_mode="edge")
    brightest = float(np.quantile(blurred, 0.998))
    imsave(path, blurred, cmap="inferno", vmin=0, vmax=brightest, format="png")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--backend", help=", ".join(convref.backend_names()))
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help="holds model.safetensors")
    parser.add_argument("--saliency", type=Path, metavar="PNG", help="where to draw the map")
    try:
        classify(**vars(parser.parse_args(arguments)))
    except (ValueError, OSError, convref.BackendUnavailableError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
