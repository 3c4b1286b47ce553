"""rotrbm's speed, as ratios measured side by side. Run it on an otherwise idle machine.

    python benchmarks/speed.py [--device cuda] [PART ...]

The parts are resnet, extraction, explore, training, busy, inference and startup.
Unless a row says otherwise, the work is 10,000 × 784 float32 digits, 500 hidden units and batches of 100.
A ratio that is measured in several rounds is their median.
`--device` applies to rotrbm's models; the baselines stay on the CPU.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import baselines
import numpy as np
from common import encoder_of, folder, load, print_table, remembered, svm_accuracy
from sklearn.neural_network import BernoulliRBM

import rotrbm
from rotrbm.backend import get_backend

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


def speedup(work, theirs, ours, target=None):
    """The row of a ratio of times, with its range over the rounds."""
    ratios = theirs / ours
    ratio, digits = np.median(ratios), int(np.median(ratios) < 20)
    measured = f"{ratio:.{digits}f}× as fast ({ratios.min():.{digits}f} to {ratios.max():.{digits}f})"
    return row(work, measured, f"{target}×", ratio >= target) if target else [work, measured, "", ""]


def training(device):
    models = {
        ("IRI-RBM, 100 epochs, S = 16", 1): rotrbm.RotationInvariantRBM(**COMMON, n_rotations=16),
        ("`InvariantEncoder.fit`", 1): rotrbm.InvariantEncoder(random_state=0),
    }
    works = {key: partial(model.set_params(device=device).fit, digits()) for key, model in models.items()}
    t = in_turns({"sklearn": partial(BernoulliRBM(**COMMON, n_iter=100).fit, digits())} | works, 3)
    for label, target in models:
        work = f"{label} ({np.median(t[label, target]):.0f} s) against 100 epochs of BernoulliRBM"
        yield speedup(work, t["sklearn"], t[label, target], target)


def busy(device):
    """Training while another process keeps one core busy."""
    settings = COMMON | {"n_iter": 2 * EPOCHS}
    models = {
        "`RBM`": rotrbm.RBM(**settings, device=device),
        "IRI-RBM": rotrbm.RotationInvariantRBM(**settings, device=device),
        "`InvariantEncoder`": rotrbm.InvariantEncoder(random_state=0, device=device),
    }
    works = {label: partial(model.fit, digits()) for label, model in models.items()}
    alone = in_turns(works, 3)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            shared = in_turns(works, 3)
        finally:
            other.kill()
    for label in works:
        ratio = np.median(shared[label]) / np.median(alone[label])
        yield row(f"Fitting {label} with one core kept busy", f"{ratio:.1f}× as long", "2×", ratio <= 2)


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


def resnet(device):
    """Against the fastest thing that a user would run: one pass of ResNet-18.

    bfloat16 is timed too where it is the faster, which needs a processor that computes in it.
    """
    import resnet as peer
    import torch

    for name in ("plankton", "pbc"):
        test = load(name).test
        some = test.images[:256]
        encoder = encoder_of(name).set_params(device=device)
        models = {dtype: peer.resnet18().eval().to(dtype) for dtype in (torch.float32, torch.bfloat16)}
        trials = {dtype: partial(peer.one_pass, models[dtype], some[:32], dtype) for dtype in models}
        warm = {dtype: times[-1] for dtype, times in in_turns(trials, 2).items()}
        dtypes = [dtype for dtype in models if warm[dtype] <= warm[torch.float32]]
        encoder.transform(test.take(np.arange(32)))
        works = {dtype: partial(peer.one_pass, models[dtype], some, dtype) for dtype in dtypes}
        t = in_turns({"ours": partial(encoder.transform, test)} | works, 5)
        ours = t["ours"] / len(test)
        work = f"`InvariantEncoder.transform` on {name} ({1 / np.median(ours):,.0f} images/s)"
        for dtype in dtypes:
            theirs = t[dtype] / len(some)
            yield speedup(
                f"{work} against ResNet-18 in {dtype} ({1 / np.median(theirs):,.0f})", theirs, ours, 8
            )


def extraction(device):
    for name, target in (("plankton", 60), ("hep2", 60), ("pbc", 45), ("kather", 45)):
        test, encoder = load(name).test, encoder_of(name).set_params(device=device)
        some = test.images[::25]
        baselines.dinov2(some[:4]), encoder.transform(test)
        t = in_turns({"ours": partial(encoder.transform, test), "dinov2": partial(baselines.dinov2, some)}, 5)
        ours, theirs = t["ours"] / len(test), t["dinov2"] / len(some)
        work = f"`InvariantEncoder.transform` on {name} ({1 / np.median(ours):,.0f} images/s)"
        yield speedup(f"{work} against DINOv2 ({1 / np.median(theirs):.0f})", theirs, ours, target)


def explore(device):
    """The command, from its start to its exit. DINOv2 encodes every tenth image, already read and loaded."""
    images = rotrbm.read_images(folder("pbc")).images
    some = images[::10]
    baselines.dinov2(some[:4])
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "rotrbm", "explore", folder("pbc"), "-o", Path(scratch, "out")]
        command += ["--device", device] if device else []

        def run(compile_anew):
            if compile_anew:
                shutil.rmtree(Path(scratch, "kernels"), ignore_errors=True)
            cache = {"NUMBA_CACHE_DIR": str(Path(scratch, "kernels"))}
            subprocess.run(command, env=os.environ | cache, capture_output=True, check=True)

        works = {"first": partial(run, True), "later": partial(run, False)}
        t = in_turns(works | {"dinov2": partial(baselines.dinov2, some)}, 3)
    theirs = t["dinov2"] * len(images) / len(some)
    work = f"All of `rotrbm explore` on pbc ({np.median(t['later']):.0f} s) against DINOv2 only encoding it"
    yield speedup(work, theirs, t["later"], 8)
    yield speedup(
        f"The same in the first run, which compiles ({np.median(t['first']):.0f} s)", theirs, t["first"]
    )


def startup(device):
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rotrbm", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}
    heavy = sorted(loaded & {"sklearn", "torch", "matplotlib", "numba"})
    yield row(
        "What `rotrbm --help` imports of scikit-learn, torch, Matplotlib and Numba",
        ", ".join(heavy) or "none",
        "none",
        not heavy,
    )


def main():
    parts = {
        part.__name__: part for part in (resnet, extraction, explore, training, busy, inference, startup)
    }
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
