"""Train a small CNN on scikit-learn's handwritten digits, and test it on digits it has not seen."""

import argparse
import sys
from pathlib import Path

import numpy as np
from digits_model import Network
from sklearn.datasets import load_digits

import convref
from convref.dtypes import Array

STEPS = 400
REPORT_EVERY = 50
HELD_OUT = 450


def split_digits() -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return float64 images (N, 1, 8, 8) and their labels: to train on, and to test on."""
    digits = load_digits()
    x, labels = digits.images[:, None] / 16, digits.target
    test, train = np.split(np.random.default_rng(0).permutation(len(x)), [HELD_OUT])
    return (x[train], labels[train]), (x[test], labels[test])


def run(backend: str | None, steps: int, plot: Path | None) -> None:
    if steps < 1:
        raise ValueError(f"--steps {steps} must be at least 1")
    network = Network(convref.get_backend(backend))
    training, (x, labels) = split_digits()

    losses = []
    for step, loss in enumerate(network.train(*training, steps), start=1):
        losses.append(loss)
        if step == 1 or step % REPORT_EVERY == 0:
            print(f"step {step:3}  loss {loss:.6f}", flush=True)
    right = np.count_nonzero(network.predict(x) == labels)
    print(f"{right} of {len(x)} held-out digits are right: {right / len(x):.1%}")
    if plot:
        draw_losses(losses, plot)


def draw_losses(losses: list[float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(range(1, len(losses) + 1), losses, linewidth=1)
    axes.set(xlabel="Step", ylabel="Cross-entropy of the batch")
    axes.grid(alpha=0.3)
    figure.savefig(path, format="png")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", help=", ".join(convref.backend_names()))
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--plot", type=Path, metavar="PNG", help="where to draw the loss")
    try:
        run(**vars(parser.parse_args(arguments)))
    except (ValueError, OSError, convref.BackendUnavailableError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
