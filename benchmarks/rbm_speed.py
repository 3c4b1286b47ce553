"""Whole calls of an RBM's `fit` beside other libraries', as ratios side by side. Run it on an idle machine.

    python benchmarks/rbm_speed.py [--rounds N] [--device cuda] [PART ...]

The parts are rbm, grey, iri, busy, learnergy and literal, and the first four run by default. The work is
10,000 × 784 float32 digits, 500 hidden units and batches of 100, for five epochs unless a row says otherwise.
A ratio is the median of the rounds. `--device` applies to rotrbm's models; the baselines stay on the CPU.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

# These hold OpenBLAS to older kernels than a user gets. It reads them as NumPy is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_info

import rotrbm
from rotrbm import kernels

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from oracle import Literal

EPOCHS = 5
SETTINGS = {"n_components": 500, "batch_size": 100, "n_iter": EPOCHS, "random_state": 0}
LONG = SETTINGS | {"n_iter": 100}


def fit_learnergy(digits):
    import logging

    import torch
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    data = torch.utils.data.TensorDataset(torch.tensor(digits), torch.zeros(len(digits)))
    RBM(784, 500).fit(data, 100, EPOCHS)


def fit_literal(digits):
    rng = np.random.default_rng(0)
    model = Literal(rng.normal(0, 0.04, (784, 500)).astype(np.float32), 4)
    for batch in np.split(digits, len(digits) // 100) * EPOCHS:
        model.step(batch, lambda *shape: rng.random(shape, np.float32), 0.003, 0.9)


def fit_with_plain_blas(digits):
    with kernels.array_path():
        rotrbm.RBM(**SETTINGS).fit(digits)


def seconds(fit, digits):
    time.sleep(0.3)  # the last library's threads are still spinning
    start = time.perf_counter()
    fit(digits)
    return time.perf_counter() - start


def compare(work, ours, peers, digits, rounds):
    """Print a row for each peer. All take turns, so that a slow spell hits both sides of a round's ratio."""
    with warnings.catch_warnings(action="ignore"):
        ours(digits[:300])  # loads the kernels
    own, *others = np.transpose(
        [[seconds(fit, digits) for fit in (ours, *peers.values())] for _ in range(rounds)]
    )
    for peer, other in zip(peers, others, strict=True):
        ratios = other / own
        ratio = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        print(
            f"| {work} ({np.median(own):.2f} s) | {peer} ({np.median(other):.2f} s) | {ratio} |", flush=True
        )


def rbm(digits, rounds, device, work="`RBM`"):
    peers = {"BernoulliRBM": BernoulliRBM(**SETTINGS).fit}
    compare(work, rotrbm.RBM(**SETTINGS, device=device).fit, peers, digits, rounds or 5)


def grey(digits, rounds, device):
    rbm(0.1 + 0.8 * digits, rounds, device, "`RBM` on a grey background, with no zeros to skip")


def iri(digits, rounds, device):
    ours = rotrbm.RotationInvariantRBM(**LONG, device=device).fit
    compare(
        "IRI-RBM, S = 4, 100 epochs", ours, {"BernoulliRBM": BernoulliRBM(**LONG).fit}, digits, rounds or 1
    )


def busy(digits, rounds, device):
    """rotrbm's threads spin while they wait, which must not cost more than BLAS's own threads would."""
    peers = {"The same on plain BLAS": fit_with_plain_blas, "BernoulliRBM": BernoulliRBM(**SETTINGS).fit}
    ours = rotrbm.RBM(**SETTINGS, device=device).fit
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            compare("`RBM` with one core kept busy", ours, peers, digits, rounds or 3)
        finally:
            other.kill()


def learnergy(digits, rounds, device):
    compare(
        "`RBM`", rotrbm.RBM(**SETTINGS, device=device).fit, {"learnergy": fit_learnergy}, digits, rounds or 5
    )


def literal(digits, rounds, device):
    ours = rotrbm.RotationInvariantRBM(**SETTINGS, inference="every_step", corners="keep", device=device).fit
    work = "IRI-RBM, S = 4, with a search at every step"
    compare(work, ours, {"The paper's literal transcription": fit_literal}, digits, rounds or 5)


def main():
    parts = {part.__name__: part for part in (rbm, grey, iri, busy, learnergy, literal)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts)[:4])
    parser.add_argument("--rounds", type=int, help="by default 5, but 3 for busy and 1 for iri")
    parser.add_argument("--device")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    digits = rotrbm.datasets.load_mnist_rot().train.images.reshape(10_000, -1)
    for library in threadpool_info():
        if library["user_api"] == "blas":
            print(
                "BLAS:", *(library.get(key) for key in ("internal_api", "version", "architecture")), end=", "
            )
            print(library["num_threads"], "threads")

    print("\n| A whole fit of | Against | Times as fast |\n| --- | --- | --- |")
    for name in options.parts:
        parts[name](digits, options.rounds, options.device)


if __name__ == "__main__":
    main()
