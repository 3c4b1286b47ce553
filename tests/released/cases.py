"""The images and settings behind the pinned files. Changing one here needs the files made again."""

import numpy as np
from samples import blobs, flowers

import rotrbm
from rotrbm.geometry.frame import centred_grid, disc
from rotrbm.io import write_image

PETALS = ["rod", "=three", "vier Blätter", "star, small"]


def as_bytes(images):
    return np.rint(255 * np.clip(images, 0, 1)).astype(np.uint8)


def write_files(images, folder):
    """As TIFF files, each a row shorter than the last."""
    for n, pixels in enumerate(images):
        write_image(folder / f"{n}.tif", pixels[n:])


def write_inputs(expected, folder):
    """The files that the commands of the third release were given. Each field or slide is a class."""
    write_files(expected["label.files"], folder / "images")
    for source, classes in {"fields": ("round", "long"), "slides": ("coarse", "fine")}.items():
        for name, pixels in zip(classes, expected[f"{source}.files"], strict=True):
            write_image(folder / source / name / "a.tif", pixels)


def kind_at(x, y):
    """The true class of the nucleus at a position in the fields of v3/found/, which are like a chessboard."""
    return ["round", "long"][int(x // 32 + y // 32) % 2]


def write_answers(path):
    """The true class of each of the 16 files in images/."""
    rows = [f'{n}.tif,"{PETALS[n % 4]}"' for n in range(16)]
    path.write_text("\n".join(["id,label", *rows]), "utf-8")


def encoder_cases():
    """For each way to prepare images: the images, the encoder's settings, and words that it must say."""
    rng, scattered = np.random.default_rng(0), flowers(16)[0]
    directions = np.exp(2j * np.pi * rng.random((16, 1, 1)))
    large = flowers(16, shift=1, sizes=(14, 16))[0].repeat(2, 1).repeat(2, 2)
    return {
        "large": (large * (0.5 + blobs(16, 96) / 2), {"reflections": True}, "not moved, sizes kept"),
        "medium": (flowers(16, shift=1, sizes=(14, 16))[0], {}, "bright objects"),
        "colour": (np.stack([scattered, 0.9 - 0.6 * scattered, scattered**3], 3), {}, "bright or dark"),
        "rescaled": (1 - scattered, {}, "dark objects, the background taken off, centred on the centroid"),
        "centred": (flowers(16, sizes=(8, 9))[0], {}, "centred on the centroid, sizes kept"),
        "sloping": (0.8 - 0.5 * scattered + (centred_grid(48) * directions).real / 200, {}, "sloping"),
        "drifting": (0.5 * scattered + rng.uniform(0, 0.5, (16, 1, 1)), {}, "bright objects"),
        "noisy": (0.4 + 0.2 * scattered + rng.normal(0, 0.1, scattered.shape), {}, "noise smoothed"),
        "oblong": (scattered[:, 5:42], {}, "bright objects"),
        "texture": (blobs(16, 60), {"reflections": True}, "full-frame"),
        "wafer": (disc(32) * np.where(rng.random((16, 32, 32)) < 0.1, 1, 0.5), {}, "full-frame"),
        "channels": (scattered[:, ::2, ::2, None] * rng.random((16, 1, 1, 7)), {}, "7 channels reduced"),
    }


def single_layer_cases():
    common = {"n_components": 4, "n_iter": 6, "learning_rate": 0.02, "random_state": 0}
    return {
        "iri-4": rotrbm.RotationInvariantRBM(kl_weight=1.0, reflections=True, **common),
        "iri-gaussian": rotrbm.RotationInvariantRBM(visible="gaussian", learn_variance=True, **common),
        "iri-unshared": rotrbm.RotationInvariantRBM(share_gradients=False, **common),
        "ti-gaussian": rotrbm.TransformationInvariantRBM(
            visible="gaussian", n_rotations=8, sparsity="bias", **common
        ),
        "eri-4": rotrbm.ExplicitRotationRBM(**common),
    }


def checkpointed(path):
    options = {"persistent": True, "centred": True, "early_stopping": True, "learning_rate": 0.05}
    return rotrbm.RotationInvariantRBM(4, n_iter=12, checkpoint=path, random_state=0, **options)


SMALL = blobs(20, 6, 2)
