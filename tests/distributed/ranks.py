"""Runs COMMAND, then fits each of CASES, on all ranks. test_training.py starts this under torchrun."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np

import rotrbm
import rotrbm.distributed

# 41 images in batches of 10 leave a last batch of one, so that one rank has no row in it.
IMAGES = np.random.default_rng(0).random((41, 6, 6), np.float32) ** 3
COMMON = {"n_components": 5, "n_iter": 8, "batch_size": 10, "learning_rate": 0.03, "random_state": 0}
COMMAND = ["fit", "--model", "iri", "--components", "6", "--epochs", "4"]
CASES = {
    "lazy": rotrbm.RotationInvariantRBM(n_rotations=8, **COMMON),
    "prior": rotrbm.RotationInvariantRBM(kl_weight=2, inference="every_step", weight_decay=0.01, **COMMON),
    "torch": rotrbm.RotationInvariantRBM(
        kl_weight=2, device="cpu", centred=True, **COMMON | {"batch_size": 7}
    ),
    "pooled": rotrbm.TransformationInvariantRBM(
        visible="gaussian", learn_variance=True, sparsity="bias", **COMMON | {"learning_rate": 0.003}
    ),
    "sparse": rotrbm.TransformationInvariantRBM(sparsity="weights", sparsity_weight=3, **COMMON),
    "slices": rotrbm.DominantRBM(**COMMON),
    "tempered": rotrbm.RBM(n_temperatures=3, **COMMON | {"batch_size": 13}),
}

if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    sys.argv[1:] = [*COMMAND, f"{folder}/images.npy", "-o", f"{folder}/command/two.rotrbm", "--distributed"]
    try:
        runpy.run_module("rotrbm", run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    for name, model in (CASES | {"unseeded": rotrbm.RBM(3, n_iter=2)}).items():
        rotrbm.distributed.fit(model, IMAGES).save(folder / f"{name}-{rank}.rotrbm")
    try:
        rotrbm.distributed.fit(CASES["lazy"], IMAGES[rank:])
    except rotrbm.InputError as error:
        (folder / f"refusal-{rank}.txt").write_text(str(error))
