"""What a second process costs and gains, on loopback. Every process has one thread.

python benchmarks/cluster.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import print_table
from scale import write_stack

import rotrbm

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
BATCHES = (100, 1_000)
N_EXTRACTED = 10_000


def as_a_rank():
    """Print the milliseconds of a step at each batch size, then those of the all-reduce alone."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    images, times = np.random.default_rng(0).random((10_000, 28, 28), np.float32), []
    for size in BATCHES:
        model = rotrbm.RotationInvariantRBM(
            n_iter=2, batch_size=size, inference="every_step", corners="keep", random_state=0
        )
        dist.barrier()
        start = time.perf_counter()
        rotrbm.distributed.fit(model, images)
        times.append((time.perf_counter() - start) / (2 * len(images) / size))
    statistics, start = torch.zeros(500 * 784 + 500 + 784), time.perf_counter()
    for _ in range(100):
        dist.all_reduce(statistics)
    times.append((time.perf_counter() - start) / 100)
    if dist.get_rank() == 0:
        print(*(f"{1e3 * seconds:.1f}" for seconds in times))
    dist.destroy_process_group()


def python(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, env=ONE_THREAD, capture_output=True, text=True, check=True)
    return done.stdout.split(), time.perf_counter() - start


def training():
    launcher = ("torch.distributed.run", "--master-addr=127.0.0.1")
    rows = [[n, *python(*launcher, f"--nproc-per-node={n}", __file__)[0]] for n in (1, 2)]
    print_table(["Ranks", *(f"Step of {size:,} (ms)" for size in BATCHES), "All-reduce alone (ms)"], rows)


def on_new_workers(count, command):
    """The command's seconds on a cluster that has imported nothing yet, or without one."""
    from distributed import LocalCluster

    if not count:
        return python(*command)[1]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=count, **options) as cluster:
        return python(*command, "--scheduler", cluster.scheduler_address)[1]


def extraction():
    with tempfile.TemporaryDirectory() as folder:
        stack, model = Path(folder, "images.npy"), Path(folder, "model.rotrbm")
        write_stack(stack, "mnist-rot", N_EXTRACTED)
        images = np.load(stack)[:2_000]
        encoder = rotrbm.InvariantEncoder(random_state=0).fit(images)
        rotrbm.analysis.keep_reference(encoder, images)
        encoder.save(model)
        command = ("rotrbm", "features", model, stack, "-o", Path(folder, "features.npy"))
        times = np.median([[on_new_workers(count, command) for count in range(3)] for _ in range(5)], axis=0)
    labels = ("One process", "Dask, 1 worker", "Dask, 2 workers")
    rows = [[label, f"{seconds:.1f}"] for label, seconds in zip(labels, times, strict=True)]
    print_table([f"The encoder on {N_EXTRACTED:,} images of 28 px", "Seconds"], rows)


if __name__ == "__main__":
    if "RANK" in os.environ:
        as_a_rank()
    else:
        training()
        extraction()
