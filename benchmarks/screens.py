"""False alarms and power of ``compare`` under effects of position, and the false discovery rate of its hits.

Run as ``python benchmarks/screens.py [PLATES]``. It starts from the wells' profiles, so it needs no images.
"""

import argparse
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import print_table
from false_alarms import N_FEATURES, simulated_cells
from scipy.special import expit

from rotrbm.analysis.comparing import testing
from rotrbm.analysis.comparing.contrasts import LEVEL
from rotrbm.analysis.comparing.hits import Noise, call_hits
from rotrbm.analysis.comparing.position import Position
from rotrbm.analysis.comparing.replicates import Profiles, find_replicates
from rotrbm.images import as_image_set

testing._RELABELLINGS = 400
CELLS = np.hstack(simulated_cells())
CELLS -= CELLS.mean(axis=0)
NAMES = [f"m{k}" for k in range(CELLS.shape[1] - N_FEATURES)]

#: A dot is an unused well, c a control, a and b are drugs, digits are doses of one, and x is any compound.
LAYOUTS = {
    "Drugs in the outer columns, below two rows of controls": [
        "." * 12, *["c" * 12] * 2, *["a...cccc...b"] * 4,
    ],
    "A drug in the first column, and 16 scattered controls": [
        "c..c....c..c", "a....c......", "a.c......c..", "a......c...c",
        "a...c.......", "a.......c..c", "a.c.........", "c....c.....c",
    ],
    "A drug in the middle, and controls in four columns": ["c..c.a..c..c"] * 8,
    "Doses along three rows, inside a frame of controls": [
        "c" * 12, *["c12345678..c"] * 3, "." * 12, "c" * 12,
    ],
}  # fmt: skip
#: Each is a function of the row and the column, counted from 0.
EFFECTS = (
    lambda row, column: (row % 7 == 0) | (column % 11 == 0),
    lambda row, column: column % 11 == 0,
    lambda row, column: np.exp(-np.minimum.reduce([row, 7 - row, column, 11 - column]) / 1.5),
    lambda row, column: np.hypot(row - 3.5, column - 5.5) / 6.5,
    lambda row, column: column / 11,
    lambda row, column: row / 7,
    lambda row, column: (row + column) / 18,
)
#: The size of an effect, in standard deviations of the wells.
STRENGTHS = (1, 2, 4, 8, 30)


def design(layout):
    """The replicates of a layout, and their rows and columns."""
    marks = {(row, column): mark for row, line in enumerate(layout) for column, mark in enumerate(line)}
    table = pd.DataFrame(
        [(f"{chr(65 + row)}{column + 1:02}", mark) for (row, column), mark in marks.items() if mark != "."],
        columns=["well", "mark"],
    )
    table["id"] = table.index.astype(str)
    is_dosed = table["mark"].str.isdigit()
    table["drug"] = table["mark"].mask(is_dosed, "a").mask(table["mark"] == "x", table["well"])
    table["dose"] = table["mark"].where(is_dosed, "")
    images = as_image_set(np.zeros((len(table), 2, 2)))
    with warnings.catch_warnings(action="ignore"):
        found = find_replicates(images, table, "drug", "well", "c", dose="dose" if is_dosed.any() else None)
    wells = found.table["well"]
    return found, np.array([ord(well[0]) - 65 for well in wells]), wells.str[1:].to_numpy(int) - 1


def draw(rng, count, cells=40):
    """Wells of so many cells, each with a state of its own."""
    states = rng.normal(size=(count, 50)) @ CELLS[rng.integers(len(CELLS), size=50)] / np.sqrt(50)
    return CELLS[rng.integers(len(CELLS), size=(count, cells))].mean(axis=1) + 0.1 * states


def direction(rng):
    """One standard deviation of the wells: in one measurement, or in features and all that follows them."""
    spread = np.sqrt(1 / 40 + 0.1**2)
    if rng.random() < 0.5:
        return spread * CELLS.std(axis=0) * (np.arange(CELLS.shape[1]) == N_FEATURES + rng.integers(14))
    along = CELLS[:, :6] @ rng.normal(size=6)
    return spread * along @ CELLS / along.std() / len(CELLS)


def is_found(replicates, values, seed, blind=False):
    """Whether any group differs. If ``blind``, the test is not told where the wells lie."""
    profiles = Profiles(pd.DataFrame(values[:, N_FEATURES:], columns=NAMES), values[:, :N_FEATURES])
    if blind:
        replicates = replace(replicates, noun="field")
    return any(one.p < LEVEL for one in testing.find_contrasts(replicates, profiles, profiles, seed))


def position_rates(layout, count, seed):
    """False alarms with an effect of position and power without one, each also if position is ignored."""
    rng = np.random.default_rng(seed)
    replicates, rows, columns = design(layout)
    response = np.where(replicates.groups == "a", replicates.table["dose"].fillna(6) / 6, 0)
    found = []
    for number in range(count):
        effect = STRENGTHS[number % len(STRENGTHS)] * EFFECTS[number % len(EFFECTS)](rows, columns)
        uneven = draw(rng, len(rows)) + np.outer(effect, direction(rng))
        flat = draw(rng, len(rows)) + np.outer(rng.uniform(2, 5) * response, direction(rng))
        found.append([is_found(replicates, one, number, blind) for one in (uneven, flat) for blind in (0, 1)])
    return np.array(found)


class Screen(NamedTuple):
    name: str
    layout: tuple[str, ...] = ("cxxxxxxxxxxc",) * 8
    #: The degrees of freedom of the wells' Student's distribution.
    tails: float = 1e3
    #: The share of wells that have only a few cells.
    sparse: float = 0.0
    position: float = 0.0


SPREAD_OUT = tuple(("cxxxxx" * 3)[shift : shift + 12] for shift in (0, 3, 1, 4, 2, 5, 1, 3))
SCREENS = [
    Screen("16 controls"),
    Screen("4 controls", ("cxxxxxxxxxxx", "x" * 12) * 4),
    Screen("16 controls, and heavy tails (Student's, 3 degrees)", tails=3),
    Screen("4 controls, and heavy tails", ("cxxxxxxxxxxx", "x" * 12) * 4, tails=3),
    Screen("A fifth of the wells have 2 to 8 cells", sparse=0.2),
    Screen("An effect of position, among 16 scattered controls", SPREAD_OUT, position=6),
]


def hit_rates(screen, by_score, count, seed):
    """For each plate the share of its hits that are inert, and the share of the active wells that are hits.

    Every other plate has no active well. On the rest, 8 wells lie 6 to 15 standard deviations out.
    """
    rng = np.random.default_rng(seed)
    replicates, rows, columns = design(screen.layout)
    is_control = replicates.is_negative
    results = []
    for number in range(count):
        counts = np.where(
            (rng.random(len(rows)) < screen.sparse) & ~is_control, rng.integers(2, 9, len(rows)), 60
        )
        owners = np.repeat(np.arange(len(rows)), counts)
        active = rng.choice(np.flatnonzero(~is_control), 8 * (number % 2), replace=False)
        shifts = screen.position * EFFECTS[number % len(EFFECTS)](rows, columns) + np.zeros(len(rows))
        shifts[active] += rng.uniform(6, 15, len(active))
        states = rng.normal(size=(len(rows), N_FEATURES)) * CELLS[:, :N_FEATURES].std(axis=0)
        states /= np.sqrt(rng.chisquare(screen.tails, (len(rows), 1)) / screen.tails)
        cells = CELLS[rng.integers(len(CELLS), size=len(owners)), :N_FEATURES] + 0.2 * states[owners]
        cells[:, :4] += (
            np.outer(shifts[owners], CELLS[:, :4].std(axis=0))
            * np.hypot(0.2, 60**-0.5)
            / (2 if by_score else 1)
        )
        cells /= CELLS[:, :N_FEATURES].std(axis=0)

        def means(values, counts=counts):
            return (np.add.reduceat(values, np.cumsum(counts) - counts).T / counts).T

        features = means(cells)
        measures = pd.DataFrame({"objects_per_field": np.ones(len(rows))})
        squares = np.square(cells - features[owners]).sum(axis=1)
        noise = Noise(variances=means(squares) * counts / (counts - 1))
        if by_score:  # the positive control lies 4 standard deviations of the cells away
            odds = cells[:, :4].sum(axis=1) / 8 - 0.5
            noise = Noise(expit(16 * odds), odds)
            measures["score"] = means(noise.scores)
        own = replace(replicates, table=replicates.table.assign(images=counts), of_image=owners)
        profiles = Profiles(measures, features)
        position = Position(own, profiles)
        is_hit = call_hits(own, position.corrected(profiles), noise, position)["hit"].to_numpy()
        right = is_hit[active].sum()
        results.append(
            [(is_hit.sum() - right) / max(is_hit.sum(), 1), right / len(active) if len(active) else np.nan]
        )
    return np.array(results)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("plates", type=int, nargs="?", default=250, help="of each design")
    count = parser.parse_args().plates
    found = {name: position_rates(layout, count, seed) for seed, (name, layout) in enumerate(LAYOUTS.items())}
    found["All"] = np.concatenate(list(found.values()))
    rows = [[name, *(f"{100 * share:.1f}" for share in own.mean(axis=0))] for name, own in found.items()]
    print_table(["", "False alarms", "Ignoring position", "Power on a flat plate", "Ignoring position"], rows)
    rows = []
    for seed, screen in enumerate(SCREENS):
        shares = [np.nanmean(hit_rates(screen, by_score, count, seed), axis=0) for by_score in (True, False)]
        rows.append([screen.name, *(f"{100 * share:.1f}" for share in np.concatenate(shares))])
    print_table(["", "False hits by score", "Found", "False hits by distance", "Found"], rows)


if __name__ == "__main__":
    main()
