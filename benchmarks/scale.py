"""Time and memory of `rotrbm fit` and `rotrbm features` on memory-mapped stacks. Linux only.

    python benchmarks/scale.py [iri | encoder | large ...]

Memory is the peak of what the process allocates (RssAnon), which leaves out the mapped file's pages.
It needs 5 GB of temporary disk. Results are remembered, so a stopped run resumes.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import print_table, remembered

import rotrbm

# Options of `fit`, the side, and the numbers of images.
CASES = {
    "iri": (["--model", "iri", "--epochs", "1"], 28, (100_000, 1_000_000)),
    "encoder": ([], 28, (100_000, 1_000_000)),
    "large": ([], 128, (10_000, 100_000)),
}


def write_stack(path, side, count):
    digits = rotrbm.datasets.load_digits_rot().train.images
    pixels = np.arange(side) * 28 // side
    tile = np.rint(255 * digits[:, pixels][:, :, pixels]).astype(np.uint8)
    stack = np.lib.format.open_memmap(path, "w+", np.uint8, (count, side, side))
    for start in range(0, count, len(tile)):
        stack[start : start + len(tile)] = tile[: count - start]
    stack.flush()


def watch(*arguments):
    """A command's seconds, and its peak of allocated megabytes."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "rotrbm", *map(str, arguments)]) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(process.returncode)
    return time.perf_counter() - start, peak * 1024 / 1e6


def measure(options, side, count):
    with tempfile.TemporaryDirectory() as folder:
        stack, model, table = (Path(folder, name) for name in ("images.npy", "model.rotrbm", "features.npy"))
        write_stack(stack, side, count)
        return watch("fit", stack, "-o", model, *options), watch("features", model, stack, "-o", table)


def main(names):
    rows = []
    for name in names:
        options, side, counts = CASES[name]
        for count in counts:
            results = remembered(f"scale-{name}-{count}", partial(measure, options, side, count))
            label = "IRI-RBM, one epoch" if options else "Encoder"
            rows.append([label, f"{count:,} of {side} px", *(f"{t:.0f} s, {mb:.0f} MB" for t, mb in results)])
    print_table(["Model", "Images", "`fit`", "`features`"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
