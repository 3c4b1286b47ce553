"""The sentences of a verdict that hold for the whole experiment."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..._messages import some
from .contrasts import LEVEL, Contrast
from .replicates import Replicates

#: The Z′ from which an assay is commonly taken to be fit for screening.
_GOOD_Z_PRIME = 0.5
#: A compartment carries the score if it explains this share of what the best one does, and at least so much.
_CARRIES = 0.5
_LEAST_EXPLAINED = 0.2
_FAULTS = {"swapped": "are swapped, as on a plate that was turned", "alike": "do not differ"}


def failures(replicates: Replicates) -> Iterator[str]:
    for reason, fault in _FAULTS.items():
        plates = [plate for plate, own in replicates.failed_plates.items() if own == reason]
        if not plates:
            continue
        names = f" {some(plates, 20)}".rstrip()
        subject = (
            f"The plates{names} have failed: their" if plates[1:] else f"The plate{names} has failed: its"
        )
        outcome = f"{'They are' if plates[1:] else 'It is'} left out of the results."
        if replicates.all_failed:
            outcome = "No hit is called, and no score below can be trusted."
        yield f"{subject} controls {fault}. {outcome}"


def hits(replicates: Replicates, table: pd.DataFrame, by_score: bool) -> str:
    tested = table.dropna(subset="q")
    by = "their score" if by_score else f"the distance of their profile from {replicates.control}"
    count = int(tested["hit"].sum())
    claim = {0: "None of", 1: "1 of"}.get(count, f"{count:,} of")
    state = "are hits" if count > 1 else "is a hit"
    rate = f"at a false discovery rate of {LEVEL:.0%}"
    return f"{claim} {len(tested):,} {replicates.nouns} {state} by {by}, {rate}."


def position(
    replicates: Replicates, kinds: tuple[str, ...], contrasts: list[Contrast], confounded: tuple[str, ...]
) -> Iterator[str]:
    witnesses = "Replicates" if replicates.control is None else f"The wells of {replicates.control}"
    if kinds:
        yield f"{witnesses} show {' and '.join(kinds)}, which is taken out of all wells."
    if echoed := [one.group for one in contrasts if one.position and not one.p < LEVEL]:
        yield (
            f"{witnesses} that lie where those of {some(echoed)} do lean the same way, and no difference is "
            "left once that is allowed for."
        )
    if confounded:
        yield (
            f"The layout cannot tell position from treatment for {some(list(confounded))}, since no "
            f"{'well of the reference' if replicates.control is None else replicates.control} lies in that "
            "part of the plate."
        )


def quality(replicates: Replicates, table: pd.DataFrame, best: dict[str, str]) -> str:
    """``best`` has the best single measure and its name in words, if there is one."""
    controls = {replicates.control: replicates.is_negative, replicates.positive: replicates.is_positive}
    sizes = " and ".join(f"{sum(own & replicates.is_used)} of {name}" for name, own in controls.items())
    value, low, high = table.loc["score", ["z_prime", "low", "high"]]
    interval = f" (95% interval {_z_prime(low)} to {_z_prime(high)})" if np.isfinite(high) else ""
    over = f"over the {replicates.nouns} of the controls: {sizes}"
    text = f"The score's Z′ is {_z_prime(value)}{interval}, {over}."
    for name, words in best.items():
        text += f" The best single measure is the {words}, with {_z_prime(table['z_prime'][name])}."
    if not value > 0:
        return f"{text} The controls overlap, so a single score means little."
    if value < _GOOD_Z_PRIME:
        return f"{text} A screen usually needs {_GOOD_Z_PRIME}."
    if low < _GOOD_Z_PRIME:
        return f"{text} It takes more controls to be sure of the {_GOOD_Z_PRIME} that a screen needs."
    return text


def _z_prime(value: float) -> str:
    return f"{value:.2f}".replace("inf", "∞").replace("-", "−")


def carriers(table: pd.DataFrame) -> str:
    if not table["explains"].max() >= _LEAST_EXPLAINED:
        return "No channel's brightness and no measure of shape explains much of the score."
    best = table[table["explains"] >= max(_CARRIES * table["explains"].max(), _LEAST_EXPLAINED)].head(3)
    places = {
        "object": "channel {}",
        "shape": "shape",
        "nucleus to cytoplasm": "the nucleus-to-cytoplasm ratio of channel {}",
    }
    phrases = [
        f"{places.get(compartment, 'channel {} in the ' + compartment).format(channel)} ({share:.0%})"
        for channel, compartment, share in best.itertuples(index=False)
    ]
    return f"What carries the score, with the share of its variance that each explains: {'; '.join(phrases)}."
