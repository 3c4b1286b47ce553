"""An assay from half of the rows of BBBC013, used on the other half: its EC50s, and what it says of drift.

python benchmarks/assay.py

Rows A to D hold one drug and E to H the other. The last case halves the later plate's exposure of GFP.
"""

import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import folder, print_table, remembered
from PIL import Image

import rotrbm
from rotrbm import analysis

READING = {"channel_files": ["Channel1", "Channel2"], "channel_names": ["GFP", "DNA"], "find": "DNA"}
DESIGN = {"by": "Drug", "dose": "Concentration", "control": "Role=negative", "positive": "Role=positive"}
CASES = (("ABEF", "CDGH", 1), ("ABCD", "EFGH", 1), ("ABEF", "CDGH", 0.5))


def plate_map(rows):
    table = pd.read_csv(folder("bbbc013") / "platemap.csv")
    return table[table["Row"].isin(list(rows))]


def files(rows):
    return sorted((folder("bbbc013") / "images").glob(f"*-[{rows}]-*.png"))


@cache
def fitted(rows):
    cells = rotrbm.read_images(files(rows), **READING)
    return analysis.compare(rotrbm.InvariantEncoder(random_state=0), cells, plate_map(rows), **DESIGN)


def scored(made_from, rows, exposure):
    assay = fitted(made_from).assay
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        for path in files(rows):
            gain = exposure if path.name.startswith("Channel1") else 1
            pixels = np.rint(gain * np.asarray(Image.open(path))).astype(np.uint8)
            Image.fromarray(pixels).save(Path(scratch, path.name))
        return summary(analysis.compare(assay, rotrbm.read_images(scratch, like=assay), plate_map(rows)))


def summary(result):
    curves = result.curves[result.curves["measure"] == "score"]
    return {
        "ec50": dict(zip(curves["group"], curves["ec50"], strict=True)),
        "z_prime": result.quality.set_index("measure").loc["score", "z_prime"],
        "drift": result.details.verdict.drift,
    }


def main():
    results = {
        f"{first} on {second}, exposure {exposure}": remembered(
            f"assay-{first}-{second}-{exposure}", partial(scored, first, second, exposure)
        )
        for first, second, exposure in CASES
    }
    results["The whole plate"] = remembered("assay-whole", lambda: summary(fitted("ABCDEFGH")))
    rows = []
    for name, result in results.items():
        ec50s = "; ".join(f"{drug} {ec50:.3g}" for drug, ec50 in result["ec50"].items())
        rows.append([name, ec50s, f"{result['z_prime']:.2f}", " ".join(result["drift"] or [])])
    print_table(["", "EC50 of the score", "Z′", "Drift"], rows)


if __name__ == "__main__":
    main()
