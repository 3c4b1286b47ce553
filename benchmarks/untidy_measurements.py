"""How far each artefact moves the median ratio of nucleus to cytoplasm, on wells of the plate BBBC013.

python benchmarks/untidy_measurements.py [--find]

The nuclei are found once, in the clean fields. With --find they are found again under each artefact.
"""

import sys

import numpy as np
from artefacts import ARTEFACTS, offset
from common import folder, print_table
from PIL import Image

import rotrbm
from rotrbm import analysis

#: Untreated wells, in which GFP is in the cytoplasm, treated ones, in which it is nuclear, and some between.
WELLS = ("A-01", "B-02", "C-06", "D-09", "A-12", "E-01", "F-05", "G-08", "H-11", "H-12")


def read(well):
    """The well's GFP and DNA, (2, h, w)."""
    return np.stack(
        [Image.open(path) for path in sorted((folder("bbbc013") / "images").glob(f"*-{well}.png"))]
    )


def median_ratios(fields, masks):
    objects = {"find": 1} if masks is None else {"masks": masks}
    table = analysis.measure(rotrbm.open_images(fields, axes="CYX", **objects))
    return table.groupby("field", sort=False)["ratio_0"].median().to_numpy()


def main():
    clean = [read(well) for well in WELLS]
    masks = None if "--find" in sys.argv else [rotrbm.segment(field[1]) for field in clean]
    # The plate's background is nearly 0, which uneven light cannot change. Most cameras add an offset.
    raised = [np.stack([offset(plane, seed) for plane in field]) for seed, field in enumerate(clean)]
    changes = {name: [] for name in ARTEFACTS}
    for fields in (clean, raised):
        expected = median_ratios(fields, masks)
        for name, artefact in ARTEFACTS.items():
            spoilt = [
                np.stack([artefact(plane, seed) for plane in field]) for seed, field in enumerate(fields)
            ]
            moved = np.abs(median_ratios(spoilt, masks) / expected - 1)
            changes[name] += [f"{np.median(moved):.1%}", f"{moved.max():.1%}"]
    headings = [
        "Artefact",
        "Median well",
        "Worst well",
        "Median well, with an offset",
        "Worst well, with an offset",
    ]
    print_table(headings, [[name, *cells] for name, cells in changes.items()])


if __name__ == "__main__":
    main()
