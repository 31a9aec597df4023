"""The same network in PyTorch, batch norm unfolded. Run it to time both on one image."""

import argparse
import json
import sys
from functools import partial
from itertools import product
from pathlib import Path

import skimage.data
import torch
from PIL import Image
from resnet_model import ResNet18
from resnet_photo import network_input
from resnet_weights import load_weights
from torch import Tensor
from torch.nn import functional

import convref
from convref.bench.launch import restart_with_settings
from convref.bench.timing import Call, interleave


def torch_resnet18(weights: dict[str, Tensor], x: Tensor) -> Tensor:
    def layer(x: Tensor, convolution: str, norm: str, stride: int, padding: int) -> Tensor:
        y = functional.conv2d(x, weights[f"{convolution}.weight"], None, stride, padding)
        names = "running_mean", "running_var", "weight", "bias"
        mean, variance, gain, shift = (weights[f"{norm}.{name}"] for name in names)
        return functional.batch_norm(y, mean, variance, gain, shift)

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2, 3).relu_(), 3, stride=2, padding=1)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        halves = f"{name}.downsample.0.weight" in weights
        y = layer(x, f"{name}.conv1", f"{name}.bn1", 2 if halves else 1, 1).relu_()
        y = layer(y, f"{name}.conv2", f"{name}.bn2", 1, 1)
        if halves:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2, 0)
        x = y.add_(x).relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@torch.inference_mode()
def compare_times(names: list[str], folder: Path | None, rounds: int) -> dict[str, float]:
    backends, weights = list(map(convref.get_backend, names)), load_weights(folder)
    x = network_input(Image.fromarray(skimage.data.chelsea()))
    calls: dict[str, Call] = {be.name: partial(ResNet18(be, weights), x) for be in backends}
    peers = {"torch": torch.contiguous_format, "torch-nhwc": torch.channels_last}
    for peer, order in peers.items():
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        tensors |= {n: t.to(memory_format=order) for n, t in tensors.items() if t.ndim == 4}
        calls[peer] = partial(torch_resnet18, tensors, torch.from_numpy(x).to(memory_format=order))
    for call in calls.values():
        call()  # compiles, and packs the weights

    timings = interleave(calls, rounds)
    print(f"ResNet-18, one 224×224 float32 image, {backends[0].threads} threads, {rounds} rounds")
    for name, timing in timings.items():
        print(f"{name:12}{timing.seconds * 1000:8.1f} ms ± {timing.spread:.0%}")
    for name, peer in product(names, peers):
        print(f"{name} takes {timings[name].seconds / timings[peer].seconds:.2f}× {peer}")
    return {name: timing.seconds for name, timing in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", nargs="+", default=["numba"], choices=convref.backend_names())
    parser.add_argument("--weights", type=Path, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--save", type=Path, metavar="JSON", help="a file for the seconds")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    restart_with_settings()
    try:
        seconds = compare_times(options.backend, options.weights, options.rounds)
    except (ValueError, convref.BackendUnavailableError) as error:
        sys.exit(f"error: {error}")
    if options.save:
        options.save.write_text(json.dumps(seconds, indent=2) + "\n")


if __name__ == "__main__":
    main()
