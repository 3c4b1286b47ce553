"""Scoring outlines against true ones, with and without an artefact. Benchmarks and tests share it."""

import numpy as np
from artefacts import ARTEFACTS
from PIL import Image
from scipy import ndimage

_CRUMBS = ("debris", "bright speck")
_FILLS = ("zero fill", "white fill")


def outlined_fields(folder):
    """The pixels and the true labels of each field in ``images/`` and ``masks/``."""
    for path in sorted((folder / "images").iterdir()):
        mask = next((folder / "masks").glob(f"{path.stem}.*"))
        yield np.asarray(Image.open(path)), np.asarray(Image.open(mask))


def counts(truth, found):
    """The numbers of matched, true and found nuclei. A match shares over half of the union."""
    shape = int(truth.max()) + 1, int(found.max()) + 1
    pairs = np.ravel_multi_index((truth.ravel(), found.ravel()), shape)
    overlap = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    true_areas = overlap.sum(axis=1)
    found_areas = overlap.sum(axis=0)
    matched = 2 * overlap > true_areas[:, None] + found_areas - overlap
    return matched[1:, 1:].sum(), np.count_nonzero(true_areas[1:]), np.count_nonzero(found_areas[1:])


def f1(all_counts):
    """Over all the nuclei of several fields."""
    matched, true, found = np.sum(all_counts, axis=0)
    return 2 * matched / (true + found)


def spoiled(name, pixels, truth, seed):
    """The field under the artefact ``name``, and the true labels of what can still be seen."""
    if name in _CRUMBS:  # they lie between the nuclei, where each can be taken for one
        between = ndimage.maximum_filter(truth, 15) == 0
        return ARTEFACTS[name](pixels, seed, where=between if between.any() else None), truth
    if name in _FILLS:
        truth = ARTEFACTS["zero fill"](truth, seed)
    return ARTEFACTS[name](pixels, seed), truth
