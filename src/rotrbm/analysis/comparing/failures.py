"""Plates whose controls are swapped or alike."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..._errors import InputError
from ..._messages import some
from .replicates import Replicates

#: An assay works if its controls differ by so many standard errors. One plate's vote takes more confidence.
_APART = 2.0
_CONFIDENCE = 0.995
#: Beside plates that work, a plate fails if its window is under this share of theirs, and clearly smaller.
_LEAST_SHARE = 0.25
_CLEARLY = 3.0
#: Among so many treatments, most are taken to be inert.
_A_SCREEN = 10


def agreeing_signs(replicates: Replicates, means: np.ndarray) -> np.ndarray:
    """For each well, -1 if its plate's controls differ the other way round than most do, and else 1."""
    blocks = replicates.blocks
    negative, positive = (
        pd.DataFrame(means[is_own]).groupby(blocks[is_own]).mean()
        for is_own in (replicates.is_negative, replicates.is_positive)
    )
    shifts = (positive - negative).dropna()
    if len(shifts) < 2:
        return np.ones(len(blocks), int)
    along = np.linalg.svd(shifts, full_matrices=False)[0][:, 0]
    # Where the controls are alike, the sign is chance, and has no vote.
    is_clear = np.abs(along) > _LEAST_SHARE * np.abs(along).max()
    votes = np.sign(along) * is_clear
    flipped = shifts.index[votes == -(np.sign(votes.sum()) or votes[is_clear][0])]
    return np.where(np.isin(blocks, flipped), -1, 1)


def find_failures(replicates: Replicates, likeness: np.ndarray, expected: float | None = None) -> np.ndarray:
    """For each well "swapped" or "alike" if its plate's controls are, and otherwise "".

    ``likeness`` is each well's, from fits that left it out. A plate's window is its positive controls' mean
    less its negatives'. It is set beside the ``expected`` one, or else beside the other plates'. Each
    stratum is judged on its own, since a cell line may resist the positive control on all plates.
    """
    table = replicates.table.assign(likeness=likeness, block=replicates.blocks).dropna(subset="likeness")
    sides = [table[table["role"] == role].groupby("block")["likeness"] for role in ("negative", "positive")]
    blocks = table.groupby("block")[["plate", "stratum"]].first()
    blocks["window"] = sides[1].mean() - sides[0].mean()
    blocks["variance"] = sum(side.var().fillna(side.var().mean()).fillna(0) / side.size() for side in sides)
    blocks = blocks.dropna()
    least = stdtrit(max(sum((side.size() - 1).sum() for side in sides), 1), _CONFIDENCE)
    blocks["is_apart"] = blocks["window"].abs() > least * np.sqrt(blocks["variance"]) + 1e-9

    reasons: dict[str, str] = {}
    for _, own in blocks.groupby("stratum"):
        windows = own["window"]
        usual = expected if expected is not None else windows[own["is_apart"]].abs().median()
        is_small = windows.abs() < _LEAST_SHARE * usual
        is_alike = is_small & (usual - windows.abs() > _CLEARLY * np.sqrt(own["variance"]))
        voters = own[own["is_apart"] & ~is_small]
        sign = 1 if expected is not None else _right_way_round(voters, table)
        reasons |= dict.fromkeys(own.loc[is_alike, "plate"], "alike")
        if len(swapped := voters.loc[sign * voters["window"] < 0, "plate"]):
            reasons |= dict.fromkeys(swapped, "swapped")
            blocks.loc[own.index, "window"] *= sign
    if expected is None and len(blocks) and not _works(blocks[~blocks["plate"].isin(list(reasons))]):
        reasons = dict.fromkeys(replicates.table["plate"], "alike")
    return replicates.table["plate"].map(lambda plate: reasons.get(plate, "")).to_numpy(object)


def _works(blocks: pd.DataFrame) -> bool:
    """Whether the controls are apart, over all ``blocks`` together or in one stratum of them.

    Fits to controls that are alike put those that they left out on the wrong side, which is no swap.
    """
    sums = blocks.groupby("stratum")[["window", "variance"]].sum()
    return bool((sums["window"] > _APART * np.sqrt(sums["variance"]) + 1e-9).any())


def _right_way_round(blocks: pd.DataFrame, wells: pd.DataFrame) -> int:
    """The sign of most ``blocks``' windows. In a tie, the negative control is the one like most compounds."""
    signs = np.sign(blocks["window"])
    if signs.nunique() < 2:
        return int(signs.iloc[0]) if len(signs) else 1
    if signs.sum():
        return int(np.sign(signs.sum()))
    wells = wells[wells["block"].isin(blocks.index)]
    treated = wells[wells["role"] == ""]
    zeros = wells[wells["role"] == "negative"].groupby("block")["likeness"].mean()
    bulk = (treated.groupby("block")["likeness"].median() - zeros) / blocks["window"]
    trusted = set(signs[bulk.reindex(signs.index) < _LEAST_SHARE])
    if treated["group"].nunique() >= _A_SCREEN and len(trusted) == 1:
        return int(trusted.pop())
    raise InputError(
        f"The controls differ one way on {some(blocks.loc[signs > 0, 'plate'].tolist())} and the other way "
        f"on {some(blocks.loc[signs < 0, 'plate'].tolist())}, so they are swapped on one or the other; "
        "check whether a plate was turned, and correct the table or leave that plate out."
    )
