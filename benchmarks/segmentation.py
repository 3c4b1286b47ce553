"""How well `rotrbm.segment` finds nuclei, beside a plain watershed, and what each artefact costs it.

    python benchmarks/segmentation.py
    python benchmarks/segmentation.py --artefacts
    python benchmarks/segmentation.py --weights without-tnbc.safetensors nuclei-training/tnbc

No field of the default sets had a part in training the network, or in choosing a constant. The even fields of
the fluorescent sets, in the order of their names, were looked at for kinds of mistake, and the odd ones not.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
from artefacts import ARTEFACTS
from common import folder, print_table
from outlining import counts, f1, outlined_fields, spoiled
from safetensors.numpy import load_file
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from rotrbm.convnet import FixedLayers
from rotrbm.objects.nuclei import find_nuclei, finder

SETS = ["fields/fluorescent", "nuclei", "fields/stained", "fields/bright"]


def plain_watershed(pixels, truth):
    """Otsu's threshold, cut between the peaks of the distance. It is told the diameter and the polarity."""
    areas = np.bincount(truth.ravel())[1:]
    diameter = np.sqrt(4 * np.median(areas[areas > 0]) / np.pi)
    grey = np.atleast_3d(pixels).mean(axis=2, dtype=np.float32)
    if grey[truth > 0].mean() < grey.mean():
        grey = -grey
    grey = ndimage.gaussian_filter(grey, max(1, diameter / 20))
    mask = ndimage.binary_fill_holes(grey > threshold_otsu(grey))
    distance = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), diameter / 10)
    peaks = peak_local_max(distance, max(1, round(diameter / 3)), threshold_abs=1, exclude_border=False)
    seeds = np.zeros(mask.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return watershed(-distance, seeds, mask=mask)


def accuracy(sets):
    rows = []
    for name in sets:
        ours, plain, turned = [], [], []
        doubted = 0
        for pixels, truth in outlined_fields(folder(name)):
            found = find_nuclei(pixels)
            doubted += found.doubt is not None
            ours.append(counts(truth, found.labels))
            plain.append(counts(truth, plain_watershed(pixels, truth)))
            turned.append(counts(np.rot90(found.labels), find_nuclei(np.rot90(pixels)).labels))
        scores = (f"{f1(part):.3f}" for part in (ours, ours[1::2], plain, turned))
        rows.append([name, len(ours), *scores, doubted])
    print_table(
        ["Set", "Fields", "F1", "Odd fields", "Plain watershed", "Turned against unturned", "Doubted"], rows
    )


def artefacts(sets):
    columns = []
    for name in sets:
        fields = list(outlined_fields(folder(name)))
        clean = f1([counts(truth, find_nuclei(pixels).labels) for pixels, truth in fields])
        columns.append([f"{clean:.3f}"])
        for artefact in ARTEFACTS:
            changed = (spoiled(artefact, *field, seed) for seed, field in enumerate(fields))
            score = f1([counts(truth, find_nuclei(pixels).labels) for pixels, truth in changed])
            columns[-1].append(f"{score - clean:+.3f}")
    print_table(["Artefact", *sets], list(zip(["none", *ARTEFACTS], *columns, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--artefacts", action="store_true")
    parser.add_argument(
        "--weights", type=Path, default=Path(finder.__file__).with_name("weights.safetensors")
    )
    arguments = parser.parse_args()
    with mock.patch.object(finder, "_layers", return_value=FixedLayers(load_file(arguments.weights))):
        if arguments.artefacts:
            artefacts(arguments.sets or SETS[:3])
        else:
            accuracy(arguments.sets or SETS)


if __name__ == "__main__":
    main()
