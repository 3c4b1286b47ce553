"""rotrbm's speed, as ratios measured side by side. Run it on an otherwise idle machine.

    python benchmarks/speed.py [--device cuda] [epochs | training | inference | extraction | startup ...]

Unless a row says otherwise, the work is 10,000 × 784 float32 digits, 500 hidden units and batches of 100.
A ratio that is measured in several rounds is their median.
`--device` applies to rotrbm's models; the baselines stay on the CPU.
"""

import argparse
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

import baselines
import numpy as np
from common import encoder_of, load, print_table, remembered, svm_accuracy
from sklearn.neural_network import BernoulliRBM

import rotrbm
from rotrbm.backend import get_backend

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from oracle import Literal

COMMON = {"n_components": 500, "batch_size": 100, "random_state": 0}
EPOCHS = 5


@cache
def digits():
    return load("mnist-rot").train.images.reshape(10_000, -1)


def seconds(work):
    time.sleep(0.3)  # the last library's threads are still spinning
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(works, rounds):
    """Each one's times. They take turns, so that a slow spell hits both sides of a round's ratio."""
    times = np.array([[seconds(work) for work in works.values()] for _ in range(rounds)])
    return dict(zip(works, times.T, strict=True))


def row(work, measured, target, met):
    return [work, measured, target, "yes" if met else "NO"]


def learnergy_epochs():
    import logging

    import torch
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    RBM(784, 500).fit(
        torch.utils.data.TensorDataset(torch.tensor(digits()), torch.zeros(10_000)), 100, EPOCHS
    )


def literal_epoch():
    rng = np.random.default_rng(0)
    model = Literal(rng.normal(0, 0.04, (784, 500)).astype(np.float32), 4)
    for batch in np.split(digits(), 100):
        model.step(batch, lambda *shape: rng.random(shape, np.float32), 0.003, 0.9)


def bare_products(device):
    """An S = 4 step's products: all views up and down, then down, up and the stacked gradient."""
    backend = get_backend(device)
    weights, gradient, visible, hidden = (
        backend.zeros(*shape) + 0.1 for shape in ((500, 784),) * 2 + ((400, 784), (400, 500))
    )
    up, down = backend.zeros(400, 500), backend.zeros(400, 784)
    for _ in range(100 * EPOCHS):
        for rows in (400, 100):
            backend.gemm(visible[:rows], weights.T, up[:rows])
            backend.gemm(hidden[:rows], weights, down[:rows])
        backend.gemm(hidden[:200].T, visible[:200], gradient)
    float(gradient[0, 0])  # waits for a device


def epochs(device):
    settings = COMMON | {"n_iter": EPOCHS}
    iri = rotrbm.RotationInvariantRBM(**settings, inference="every_step", corners="keep", device=device)
    works = {
        "sklearn": partial(BernoulliRBM(**settings).fit, digits()),
        "rbm": partial(rotrbm.RBM(**settings, device=device).fit, digits()),
        "learnergy": learnergy_epochs,
        "products": partial(bare_products, device),
        "iri": partial(iri.fit, digits()),
        "literal": literal_epoch,
    }
    t = {name: times / (1 if name == "literal" else EPOCHS) for name, times in in_turns(works, 7).items()}
    for rival, label, target in (("sklearn", "BernoulliRBM", 2.5), ("learnergy", "learnergy", 4)):
        ratio = np.median(t[rival] / t["rbm"])
        yield row(
            f"`RBM` epoch ({np.median(t['rbm']):.2f} s) against {label}'s",
            f"{ratio:.2f}× as fast",
            f"{target}×",
            ratio >= target,
        )
    ratio, share = np.median(t["literal"] / t["iri"]), np.median(t["products"] / t["iri"])
    yield row(
        f"IRI-RBM epoch, S = 4, every step ({np.median(t['iri']):.2f} s) against the literal one",
        f"{ratio:.1f}× as fast",
        "3×",
        ratio >= 3,
    )
    yield row(
        "The share of that epoch that its bare matrix products take", f"{share:.0%}", "70%", share >= 0.7
    )


def training(device):
    models = {
        ("IRI-RBM, 100 epochs, S = 4", 0.6): rotrbm.RotationInvariantRBM(**COMMON),
        ("IRI-RBM, 100 epochs, S = 16", 1.0): rotrbm.RotationInvariantRBM(**COMMON, n_rotations=16),
        ("`InvariantEncoder.fit`", 1.0): rotrbm.InvariantEncoder(random_state=0),
    }
    works = {key: partial(model.set_params(device=device).fit, digits()) for key, model in models.items()}
    t = in_turns({"sklearn": partial(BernoulliRBM(**COMMON, n_iter=100).fit, digits())} | works, 3)
    for label, target in models:
        own = t[label, target]
        ratio = np.median(own / t["sklearn"])
        yield row(
            f"{label} ({np.median(own):.0f} s) against 100 epochs of BernoulliRBM",
            f"{ratio:.2f} of the time",
            target,
            ratio <= target,
        )


def accuracy(n_rotations, inference, device):
    data = load("mnist-rot")
    model = rotrbm.RotationInvariantRBM(**COMMON, n_rotations=n_rotations, inference=inference, device=device)
    train = model.fit_transform(data.train.images)
    return svm_accuracy(train, data.train.labels, model.transform(data.test), data.test.labels)


def inference(device):
    """Nothing is timed here, so results are remembered."""
    for count in (4, 16):
        lazy, every = (
            remembered(f"inference-{count}-{mode}-{device}", partial(accuracy, count, mode, device))
            for mode in ("lazy", "every_step")
        )
        yield row(
            f"Test accuracy, S = {count}: lazy against every-step inference",
            f"{lazy:.2f} against {every:.2f}",
            "loses at most 0.3",
            lazy >= every - 0.3,
        )


def extraction(device):
    for name in ("plankton", "pbc"):
        test, encoder = load(name).test, encoder_of(name).set_params(device=device)
        some = test.images[::40]
        baselines.dinov2(some[:4])
        t = in_turns({"ours": partial(encoder.transform, test), "dinov2": partial(baselines.dinov2, some)}, 3)
        ours, theirs = len(test) / t["ours"], len(some) / t["dinov2"]
        ratio = np.median(ours / theirs)
        work = f"`InvariantEncoder.transform` on {name} ({np.median(ours):.0f} images/s) against DINOv2-small"
        yield row(work, f"{ratio:.0f}× as fast", "30×", ratio >= 30)


def startup(device):
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rotrbm", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}
    heavy = sorted(loaded & {"sklearn", "torch", "matplotlib"})
    yield row(
        "What `rotrbm --help` imports of scikit-learn, torch and Matplotlib",
        ", ".join(heavy) or "none",
        "none",
        not heavy,
    )


def main():
    parts = {part.__name__: part for part in (epochs, training, inference, extraction, startup)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--device")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    try:
        get_backend(options.device)
    except rotrbm.InputError as error:
        parser.error(str(error))
    rows = [line for name in options.parts or parts for line in parts[name](options.device)]
    print_table(["Work", "Measured", "Target", "Met"], rows)


if __name__ == "__main__":
    main()
