"""Time and memory of `rotrbm fit`, `features` and `predict` on memory-mapped stacks. Linux only.

    python benchmarks/scale.py [iri | encoder | colour ...]

Memory is the peak of what the process allocates (RssAnon), which leaves out the mapped file's pages.
It needs 5 GB of temporary disk. Results are remembered, so a stopped run resumes.
"""

import sys
import tempfile
from contextlib import chdir
from functools import partial

import numpy as np
from common import load, print_table, remembered
from processes import cost_of

# A label, the options of `fit`, the set whose images are repeated, and the numbers of images.
CASES = {
    "iri": ("IRI-RBM, one epoch", ["--model", "iri", "--epochs", "1"], "mnist-rot", (80_000, 1_000_000)),
    "encoder": ("Encoder", [], "mnist-rot", (100_000, 1_000_000)),
    "colour": ("Encoder", [], "pbc", (10_000, 100_000)),
}
N_LABELLED = 1_200


def write_stack(path, name, count):
    tile = np.rint(255 * load(name).train.images).astype(np.uint8)
    stack = np.lib.format.open_memmap(path, "w+", np.uint8, (count, *tile.shape[1:]))
    for start in range(0, count, len(tile)):
        stack[start : start + len(tile)] = tile[: count - start]
    stack.flush()


def watch(*arguments):
    """A command's seconds, and its peak of allocated megabytes."""
    cost = cost_of("-m", "rotrbm", *arguments)
    return cost.seconds, cost.megabytes


def measure(options, name, count):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_stack("images.npy", name, count)
        write_stack("few.npy", name, N_LABELLED)
        np.save("labels.npy", load(name).train.labels[:N_LABELLED])
        fit = watch("fit", "images.npy", "-o", "model.rotrbm", *options)
        watch("train", "model.rotrbm", "few.npy", "--labels", "labels.npy", "-o", "classifier.rotrbm")
        features = watch("features", "model.rotrbm", "images.npy", "-o", "features.npy")
        return fit, features, watch("predict", "classifier.rotrbm", "images.npy", "-o", "predictions.csv")


def main(cases):
    rows = []
    for case in cases:
        label, options, name, counts = CASES[case]
        _, side, _, *channels = load(name).train.images.shape
        for count in counts:
            results = remembered(f"scale-{case}-{count}", partial(measure, options, name, count))
            images = f"{count:,} of {side} px, {'colour' if channels else 'grey'}"
            rows.append([label, images, *(f"{t:.0f} s, {mb:.0f} MB" for t, mb in results)])
    print_table(["Model", "Images", "`fit`", "`features`", "`predict`"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
