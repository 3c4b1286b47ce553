"""Fitting and extraction with NumPy and on a torch device, side by side. Run it on an idle machine.

    python benchmarks/devices.py --device cuda

Each model fits mnist-rot's 10,000 training digits, then encodes as many test digits. The encoder does the
same with the halves of pbc. Single-layer models run for 10 epochs with 500 hidden units and batches of 100.
Times include the copies to and from the device.
"""

import argparse
import time

import numpy as np
from common import load, print_table
from sklearn.base import clone

import rotrbm

SHORT = {"n_iter": 10, "batch_size": 100, "random_state": 0}
MODELS = {
    "RBM": rotrbm.RBM(**SHORT),
    "ERI-RBM, S = 4": rotrbm.ExplicitRotationRBM(**SHORT),
    "IRI-RBM, S = 4, every step": rotrbm.RotationInvariantRBM(**SHORT, inference="every_step"),
    "IRI-RBM, S = 16, every step": rotrbm.RotationInvariantRBM(
        **SHORT, inference="every_step", n_rotations=16
    ),
    "TI-RBM, S = 16": rotrbm.TransformationInvariantRBM(**SHORT, n_rotations=16),
    "`InvariantEncoder`": rotrbm.InvariantEncoder(random_state=0),
}
CASES = [(label, model, "mnist-rot") for label, model in MODELS.items()]
CASES.append(("`InvariantEncoder` on pbc", rotrbm.InvariantEncoder(reflections=True, random_state=0), "pbc"))


def timed(function, argument):
    start = time.perf_counter()
    result = function(argument)
    return time.perf_counter() - start, result


def measure(model, train, test):
    """The seconds of a fit, and images encoded per second."""
    clone(model).fit(train[:500]).transform(test[:500])  # loads libraries and kernels
    return timed(model.fit, train)[0], len(test) / timed(model.transform, test)[0]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", required=True)
    device = parser.parse_args().device
    rows = []
    for label, model, name in CASES:
        train, test = load(name).train.images, load(name).test.images[:10_000]
        moved = clone(model).set_params(device=device)
        fits, rates = zip(measure(model, train, test), measure(moved, train, test), strict=True)
        gaps = np.abs(moved.transform(test) - moved.set_params(device=None).transform(test)).max(axis=1)
        rows.append(
            [
                label,
                "{:.1f} s / {:.1f} s".format(*fits),
                "{:,.0f} / {:,.0f}".format(*np.round(rates, -2)),
                f"{np.mean(gaps < 1e-3):.2%}",
            ]
        )
    print_table(
        ["Model", f"`fit`, NumPy / {device}", "Images encoded a second", "Rows that agree to 0.001"], rows
    )


if __name__ == "__main__":
    main()
