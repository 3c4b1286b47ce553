"""How often the EC50 intervals of ``compare`` hold the true value, on simulated plates.

Run as ``python benchmarks/ec50_intervals.py [PLATES]``.
"""

import sys

import numpy as np

from rotrbm.analysis.comparing.statistics.curves import fit_curve

DOSES = 2.0 ** np.arange(9)
N_CONTROLS = 8
#: The wells at each dose, and the kind of their noise.
DESIGNS = [(4, "even"), (4, "share"), (4, "relative"), (4, "toxic"), (2, "even"), (2, "share"), (1, "even")]


def simulate(wells: int, noise: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
    """Each well's dose and value, and the true EC50."""
    doses = np.concatenate([np.zeros(N_CONTROLS), np.repeat(DOSES, wells)])
    ec50 = 2 ** rng.uniform(2, 5.5)
    hill = rng.uniform(0.8, 2.5)
    if noise == "share":  # the share of 100 cells that respond, where pipetting errs by 15%
        given = doses * rng.lognormal(0, 0.15, len(doses))
        return doses, rng.binomial(100, 0.03 + 0.9 * given**hill / (given**hill + ec50**hill)) / 100, ec50
    effect = doses**hill / (doses**hill + ec50**hill)
    spreads = {
        "even": 0.07,
        "relative": 0.1 * (0.2 + effect),
        "toxic": 0.4 / np.sqrt(100 - 90 * doses / doses.max()),  # high doses leave a tenth of the cells
    }
    return doses, effect + rng.normal(0, spreads[noise], len(doses)), ec50


def main() -> None:
    plates = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Wells a dose | Noise | Plates with an EC50 | Intervals that hold it | Median high / low |")
    print("|---|---|---|---|---|")
    for seed, (wells, noise) in enumerate(DESIGNS):
        rng = np.random.default_rng(seed)
        held = []
        widths = []
        for _ in range(plates):
            doses, values, ec50 = simulate(wells, noise, rng)
            curve = fit_curve(doses, values)
            if not curve.note:
                held.append(curve.low <= ec50 <= curve.high)
                widths.append(curve.high / curve.low)
        shares = f"{len(held) / plates:.1%} | {np.mean(held):.1%}"
        print(f"| {wells} | {noise} | {shares} | {np.median(widths):.2f} |", flush=True)


if __name__ == "__main__":
    main()
