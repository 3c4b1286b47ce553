"""How well `rotrbm segment` finds nuclei, beside a plain watershed.

    ROTRBM_DATA=... python benchmarks/segmentation.py

A found nucleus is right if its intersection with a true one is over half of their union. F1 is over all the
nuclei of a set. The constants were chosen on the even fields, in the order of their names, and never on the
odd ones.
"""

import time

import numpy as np
import pandas as pd
from common import folder
from PIL import Image
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from rotrbm.objects.nuclei import find_nuclei

SETS = ["fields/fluorescent", "nuclei", "fields/stained", "fields/bright"]


def plain_watershed(pixels, true_diameter, is_dark):
    """Otsu's threshold, cut between the peaks of the distance. It is told the diameter and the polarity."""
    grey = np.atleast_3d(pixels).mean(axis=2, dtype=np.float32)
    grey = ndimage.gaussian_filter(-grey if is_dark else grey, max(1, true_diameter / 20))
    mask = ndimage.binary_fill_holes(grey > threshold_otsu(grey))
    distance = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), true_diameter / 10)
    peaks = peak_local_max(distance, max(1, round(true_diameter / 3)), threshold_abs=1, exclude_border=False)
    seeds = np.zeros(mask.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return watershed(-distance, seeds, mask=mask)


def score(truth, found):
    """The numbers of matched, true and found nuclei."""
    shape = int(truth.max()) + 1, int(found.max()) + 1
    pairs = np.ravel_multi_index((truth.ravel(), found.ravel()), shape)
    overlap = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    true_areas, found_areas = overlap.sum(axis=1), overlap.sum(axis=0)
    matched = 2 * overlap > true_areas[:, None] + found_areas - overlap
    return matched[1:, 1:].sum(), np.count_nonzero(true_areas[1:]), np.count_nonzero(found_areas[1:])


def main():
    rows = []
    for name in SETS:
        for number, path in enumerate(sorted((folder(name) / "images").iterdir())):
            pixels = np.asarray(Image.open(path))
            truth = np.asarray(Image.open(next((folder(name) / "masks").glob(f"{path.stem}.*"))))
            areas = np.bincount(truth.ravel())[1:]
            start = time.process_time()
            ours = find_nuclei(pixels)
            between = time.process_time()
            plain = plain_watershed(
                pixels, np.sqrt(4 * np.median(areas[areas > 0]) / np.pi), name in SETS[2:]
            )
            results = {
                "segment": (ours.labels, between - start, ours.doubt is not None),
                "watershed": (plain, time.process_time() - between, False),
            }
            for method, (labels, seconds, doubted) in results.items():
                for fields in ("all", "odd" if number % 2 else "even"):
                    rows.append((name, method, fields, *score(truth, labels), seconds, doubted))
    columns = ["set", "method", "fields", "matched", "true", "found", "seconds", "doubted"]
    totals = pd.DataFrame(rows, columns=columns).groupby(columns[:3], sort=False).sum()
    f1 = (2 * totals["matched"] / (totals["true"] + totals["found"])).unstack()
    print(f1.join(totals.xs("all", level="fields")[["seconds", "doubted"]]).round(3))


if __name__ == "__main__":
    main()
