"""How often ``compare`` finds a difference between random halves of one cell line's fields.

Run as ``python benchmarks/false_alarms.py``, with ``nuclei/`` under ``ROTRBM_DATA``.
"""

import itertools
import os
from pathlib import Path

import numpy as np

import rotrbm
from rotrbm import analysis
from rotrbm.analysis.comparing.contrasts import Profiles, find_contrasts

SPLITS = 200


def main() -> None:
    root = Path(os.environ["ROTRBM_DATA"]) / "nuclei"
    nuclei = rotrbm.read_images(root / "images", masks=root / "masks")
    fields = sorted(path.name for path in (root / "images").iterdir())
    table = {"image": fields, "line": [name.partition("_")[0] for name in fields]}
    result = analysis.compare(rotrbm.InvariantEncoder(random_state=0).fit(nuclei), nuclei, table, "line")
    print(
        result.verdict, "\n\nShare of splits under 0.05: features, any adjusted measure, any unadjusted one"
    )
    both, rng = result.details.profiles, np.random.default_rng(0)
    for line in np.unique(both.groups):
        rows = both.groups == line
        count, found = int(rows.sum()), []
        for half in itertools.combinations(range(count), count // 2):
            halves = np.where(np.isin(range(count), half), "a", "b")
            one = Profiles(halves, both.measures[rows], both.features[rows])
            (tested,) = find_contrasts(one, None, 0)
            unadjusted = min(measure.p for measure in tested.measures) < 0.05
            found.append([tested.features.found, bool(tested.found), unadjusted])
        for name, splits in ((f"{SPLITS} random", rng.choice(found, SPLITS)), (f"all {len(found)}", found)):
            print(line, name, *(f"{share:.1%}" for share in np.mean(splits, axis=0)))


if __name__ == "__main__":
    main()
