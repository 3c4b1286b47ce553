"""An RBM's epoch beside other libraries', as ratios measured side by side. Run it on an idle machine.

    python benchmarks/rbm_speed.py [--rounds N] [--device cuda] [--more]

The work is 10,000 × 784 float32 digits, 500 hidden units and batches of 100. A ratio is the median of the
rounds. `--more` adds learnergy, and IRI-RBM beside the literal transcription of its paper.
`--device` applies to rotrbm's models; the baselines stay on the CPU.
"""

import argparse
import os
import sys
import time
from functools import partial
from pathlib import Path

# These hold OpenBLAS to older kernels than a user gets. It reads them as NumPy is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_info

import rotrbm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from oracle import Literal

EPOCHS = 5
SETTINGS = {"n_components": 500, "batch_size": 100, "n_iter": EPOCHS, "random_state": 0}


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


def seconds_per_epoch(fit, digits):
    time.sleep(0.3)  # the last library's threads are still spinning
    start = time.perf_counter()
    fit(digits)
    return (time.perf_counter() - start) / EPOCHS


def compare(work, peer, ours, theirs, digits, rounds):
    """Print a row. The two sides take turns, so that a slow spell hits both sides of a round's ratio."""
    ours(digits[:300])  # loads the kernels
    times = np.array([[seconds_per_epoch(fit, digits) for fit in (ours, theirs)] for _ in range(rounds)])
    own, other = np.median(times, axis=0)
    ratios = times[:, 1] / times[:, 0]
    ratio = f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})"
    print(f"| {work} ({own:.2f} s) | {peer} ({other:.2f} s) | {ratio} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device")
    parser.add_argument("--more", action="store_true")
    options = parser.parse_args()
    digits = rotrbm.datasets.load_mnist_rot().train.images.reshape(10_000, -1)
    for library in threadpool_info():
        if library["user_api"] == "blas":
            print(
                "BLAS:", *(library.get(key) for key in ("internal_api", "version", "architecture")), end=", "
            )
            print(library["num_threads"], "threads")

    print("\n| An epoch of | Against | Times as fast |\n| --- | --- | --- |")
    row = partial(compare, rounds=options.rounds)
    rbm = rotrbm.RBM(**SETTINGS, device=options.device).fit
    bernoulli = BernoulliRBM(**SETTINGS).fit
    row("`RBM`", "BernoulliRBM", rbm, bernoulli, digits)
    row(
        "`RBM` on a grey background, with no zeros to skip",
        "BernoulliRBM",
        rbm,
        bernoulli,
        0.1 + 0.8 * digits,
    )
    if options.more:
        iri = rotrbm.RotationInvariantRBM(
            **SETTINGS, inference="every_step", corners="keep", device=options.device
        )
        row("`RBM`", "learnergy", rbm, fit_learnergy, digits)
        row(
            "IRI-RBM, S = 4, with a search at every step", "The literal IRI-RBM", iri.fit, fit_literal, digits
        )


if __name__ == "__main__":
    main()
