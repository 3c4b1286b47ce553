"""How often the verdict of ``compare`` finds a difference on simulated plates, without one and with one.

Run as ``python benchmarks/false_alarms.py [PLATES]``. It starts from the wells' profiles, so it needs no
images. ``--real`` draws the cells from ``nuclei/`` under ``ROTRBM_DATA`` instead of simulating them.

The baseline is the plain permutation test: Welch's statistic for the features and for the best measure, each
at 5%. It is also shown at 2.5% for each, which holds it to 5% where the wells are exchangeable.
"""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import rotrbm
from rotrbm.analysis.comparing.contrasts import LEVEL
from rotrbm.analysis.comparing.statistics import permutation
from rotrbm.analysis.measuring.measurements import measured_names

N_FEATURES = 40
N_MEASUREMENTS = 14
N_CLUSTERS = 8
RELABELLINGS = 400


class Design(NamedTuple):
    """Pairs are the control's and the drug's. Spreads and shifts are in standard deviations of the cells."""

    name: str
    wells: tuple[int, ...]
    cells: tuple[int, ...] = (40, 40)
    spreads: tuple[float, ...] = (0.1, 0.1)
    #: Whether the drug's wells scatter more in one direction only.
    one_direction: bool = False
    plates: int = 1
    #: The drug shifts six features and what depends on them, or one measurement alone.
    shift: float = 0.0
    lone_shift: float = 0.0
    doses: bool = False


NO_DIFFERENCE = [
    Design("6 against 6 wells of 40 cells", (6, 6)),
    Design("4 against 4", (4, 4)),
    Design("10 wells of 43 cells against 4 of 5, from one pool", (10, 4), (43, 5), (0, 0)),
    Design("The same, with wells that differ", (10, 4), (43, 5), (0.2, 0.2)),
    Design("6 wells of 100 cells against 6 of 3", (6, 6), (100, 3)),
    Design("10 against 4 that scatter three times as much", (10, 4), spreads=(0.2, 0.6)),
    Design(
        "10 against 4 that scatter five times as much in one direction", (10, 4), (40, 40), (0.1, 0.5), True
    ),
    Design("16 against 3 that scatter twice as much", (16, 3), spreads=(0.3, 0.6)),
    Design("6 against 6 that scatter four times as much", (6, 6), spreads=(0.2, 0.8)),
    Design("Two unlike plates of 5 wells of 43 cells against 2 of 5", (5, 2), (43, 5), plates=2),
    Design(
        "A trend over 8 controls and 4 doses that leave 40 to 5 cells",
        (8, 3, 3, 3, 3),
        (40, 40, 20, 10, 5),
        (0.1,) * 5,
        doses=True,
    ),
]
A_DIFFERENCE = [
    Design("6 against 6, shifted features", (6, 6), shift=0.25),
    Design("6 against 6, one shifted measurement", (6, 6), lone_shift=0.8),
    Design("4 against 4, shifted features", (4, 4), shift=0.35),
    Design("10 against 4, shifted features", (10, 4), shift=0.25),
    Design("10 against 4, one shifted measurement", (10, 4), lone_shift=1.1),
    Design("10 wells of 43 cells against 4 of 5, shifted features", (10, 4), (43, 5), shift=0.7),
]


def simulated_cells(count: int = 20_000) -> tuple[np.ndarray, np.ndarray]:
    """Features whose variances fall as 1/k, related measurements of which half are skewed, and clusters."""
    rng = np.random.default_rng(1)
    features = rng.normal(size=(count, N_FEATURES)) / np.sqrt(np.arange(1, N_FEATURES + 1))
    measurements = features @ rng.normal(size=(N_FEATURES, N_MEASUREMENTS))
    measurements = measurements / measurements.std(axis=0) + rng.normal(size=measurements.shape)
    measurements[:, N_MEASUREMENTS // 2 :] = np.exp(measurements[:, N_MEASUREMENTS // 2 :] / 2)
    nearness = features @ rng.normal(size=(N_FEATURES, N_CLUSTERS)) - np.linspace(0, 2.5, N_CLUSTERS)
    return features, np.hstack([measurements, np.eye(N_CLUSTERS)[nearness.argmax(axis=1)]])


def real_cells() -> tuple[np.ndarray, np.ndarray]:
    root = Path(os.environ["ROTRBM_DATA"]) / "nuclei"
    nuclei = rotrbm.read_images(root / "images", masks=root / "masks")
    model = rotrbm.InvariantEncoder(random_state=0).fit(nuclei)
    features = model.transform(nuclei)
    clusters = (
        rotrbm.InvariantClustering(encoder=model, random_state=0).fit(nuclei, features=features).labels_
    )
    measured = rotrbm.analysis.measure(nuclei)
    measures = measured[measured_names(measured)].dropna(axis=1).join(pd.get_dummies(clusters))
    centred = features - features.mean(axis=0)
    return centred @ np.linalg.svd(centred, full_matrices=False)[2].T, measures.to_numpy(float)


def plate(design: Design, cells: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each well's group, plate and profile."""
    groups = np.tile(np.repeat(np.arange(len(design.wells)), design.wells), design.plates)
    plates = np.repeat(np.arange(design.plates), sum(design.wells))
    counts = rng.poisson(np.array(design.cells)[groups]).clip(1)
    drawn = cells[rng.integers(len(cells), size=counts.sum())]
    profiles = np.add.reduceat(drawn, np.cumsum(counts) - counts) / counts[:, None]

    # A well's own state moves all its cells, along the directions in which cells differ.
    spreads = np.array(design.spreads)[groups]
    states = rng.normal(size=(len(groups), 50)) @ cells[rng.integers(len(cells), size=50)] / np.sqrt(50)
    profiles += states * (design.spreads[0] if design.one_direction else spreads[:, None])
    profiles += 3 * cells[rng.integers(len(cells), size=design.plates)][plates]
    return groups, plates, profiles


def rates(design: Design, cells: np.ndarray, width: int, count: int, seed: int) -> list[float]:
    """How often the verdict, the baseline and the stricter baseline find a difference."""
    rng = np.random.default_rng(seed)
    spread = cells.std(axis=0)
    # How every column moves with each of the first features.
    directions = (cells[:, :6] / spread[:6]).T @ cells / len(cells)
    found = []
    for _ in range(count):
        groups, plates, profiles = plate(design, cells, rng)
        treated = groups > 0
        if design.one_direction:
            extra = np.sqrt(design.spreads[1] ** 2 - design.spreads[0] ** 2)
            profiles[treated] += np.outer(rng.normal(0, extra, treated.sum()), directions[0])
        profiles[treated] += design.shift * directions.sum(axis=0)
        profiles[treated, width] += design.lone_shift * spread[width]
        x = pd.Series(groups).rank().to_numpy()
        tested = permutation.trend_test(
            x, plates, profiles[:, :width], profiles[:, width:], RELABELLINGS, rng
        )
        plain = np.nan if design.doses or design.plates > 1 else baseline(treated, profiles, width, rng)
        found.append([np.nanmin(tested.adjusted), plain, 2 * plain])
    return [np.nan if np.isnan(p).all() else np.mean(p < LEVEL) for p in np.transpose(found)]


def baseline(treated: np.ndarray, profiles: np.ndarray, width: int, rng: np.random.Generator) -> float:
    """The smaller of the features' permutation p and the best measure's max-T p."""
    shuffled = rng.permuted(np.tile(treated.astype(int), (RELABELLINGS, 1)), axis=1)
    labels = np.vstack([treated, shuffled])
    centred = profiles - profiles.mean(axis=0)
    values = np.hstack([np.linalg.qr(centred[:, :width].T, "r").T, centred[:, width:]])
    means = []
    errors = 1e-30
    for side in (labels, 1 - labels):
        weights = side / side[0].sum()
        means.append(weights @ values)
        errors = errors + (weights @ values**2 - means[-1] ** 2) / (side[0].sum() - 1)
    shifts = np.square(means[0] - means[1])
    n = len(treated)
    statistics = shifts[:, :n].sum(axis=1) / errors[:, :n].sum(axis=1), (shifts / errors)[:, n:].max(axis=1)
    return min(
        np.mean(null >= observed * (1 - 1e-9)) for observed, null in ((t[0], t[1:]) for t in statistics)
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("plates", type=int, nargs="?", default=1000)
    parser.add_argument("--real", action="store_true")
    options = parser.parse_args()
    features, measures = real_cells() if options.real else simulated_cells()
    cells = np.hstack([features, measures])
    cells -= cells.mean(axis=0)
    for title, designs in (("No difference", NO_DIFFERENCE), ("A difference", A_DIFFERENCE)):
        print(
            f"\n| {title} | `compare` | Plain permutation | The same at half the level |\n|---|---|---|---|"
        )
        for seed, design in enumerate(designs):
            shares = rates(design, cells, features.shape[1], options.plates, seed)
            print(
                "",
                design.name,
                *("" if np.isnan(s) else f"{s:.1%}" for s in shares),
                "",
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main()
