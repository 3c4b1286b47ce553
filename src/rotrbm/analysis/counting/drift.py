"""Whether a folder, or a well or slide of it, differs from the training images, and how far to trust it."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ...classifier import Assessment
from ...images import ImageSet
from ...images.groups import levels

# With fewer images than this, a folder's drift cannot be told from chance.
_LEAST_FOR_DRIFT = 20
_LEAST_UNFAMILIAR = 5
_MOST_UNFAMILIAR = 0.1
# More images of the training images' own kind agree by about 0.01, and those of one class by about 0.02.
_MOST_AGREEMENT = 0.03
# The cells of an ordinary well agree by 0.02 to 0.08, so a part must also stand out from the usual part.
_OVER_USUAL = 3
_MOST_AGREEMENT_IN_PART = 0.1
# A part's contrast in a channel stands out if it is this factor, and this many deviations, from the others'.
_MOST_CONTRAST = 1.6
_MOST_DEVIATIONS = 2.5

#: If this share of a folder is unfamiliar, none of it is counted.
_UNCOUNTED = 0.5
#: Shares of unfamiliar images, and the most confidence that the others keep on average, where chance is 0.
#: It is a ceiling and no factor, because on a new slide the confidence is often too low already.
_CEILING_BY_UNFAMILIAR = (0.1, 0.25, 1), (1, 0.6, 0.2)
#: The same for images that lie just past the limit, each in a way of its own. They are of new kinds, and more
#: of those lie just within it. A shift that all share does less harm, and junk lies much farther out.
_CEILING_BY_NEW_KINDS = (0.03, 0.1), (1, 0.45)
_JUST_PAST = 1.5


@dataclass
class _Tally:
    """Sums over some images."""

    images: int = 0
    blank: int = 0
    directions: np.ndarray = field(default_factory=lambda: np.zeros(1))
    squares: float = 0.0
    #: That of the familiar images, on a scale from chance at 0 to certainty at 1.
    confidence: float = 0.0
    #: That of each unfamiliar image which is not blank.
    strangeness: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, found: Assessment, rows: np.ndarray | slice) -> "_Tally":
        is_blank = ~found.chances[rows].any(axis=1)
        directions = found.directions[rows]
        chance = 1 / found.chances.shape[1]
        confidences = found.chances[rows][~found.unfamiliar[rows]].max(axis=1)
        return cls(
            len(directions),
            int(is_blank.sum()),
            directions.sum(axis=0, dtype=float),
            float(np.sum(directions**2, dtype=float)),
            float(np.sum(confidences - chance) / (1 - chance)),
            found.strangeness[rows][found.unfamiliar[rows] & ~is_blank].tolist(),
        )

    def include(self, other: "_Tally") -> None:
        self.images += other.images
        self.blank += other.blank
        self.directions = self.directions + other.directions
        self.squares += other.squares
        self.confidence += other.confidence
        self.strangeness += other.strangeness

    @property
    def agreement(self) -> float:
        n_pairs = max(self.images * (self.images - 1), 1)
        return float(self.directions @ self.directions - self.squares) / n_pairs

    def has_drifted(self, most_agreement: float) -> bool:
        if self.blank + len(self.strangeness) >= max(_LEAST_UNFAMILIAR, _MOST_UNFAMILIAR * self.images):
            return True
        # A few directions agree by chance, and the more so in a space of few features.
        by_chance = max(0.6, 5 / np.sqrt(len(self.directions))) / max(self.images, 1)
        return bool(self.images >= _LEAST_FOR_DRIFT and self.agreement > most_agreement + by_chance)

    def share(self, count: int) -> float:
        """Of the images that are not blank. A few say nothing of the others."""
        return count / (self.images - self.blank) if count >= _LEAST_UNFAMILIAR else 0.0

    def verdict(self) -> tuple[float, bool]:
        """The trust in these images, from 0 to 1, and whether any of them is counted."""
        unfamiliar = self.share(len(self.strangeness))
        own = np.array(self.strangeness) * np.sqrt(1 - np.clip(self.agreement, 0, 1))
        new_kinds = self.share(int(np.sum((own > 1) & (own < _JUST_PAST))))
        ceiling = min(
            np.interp(unfamiliar, *_CEILING_BY_UNFAMILIAR), np.interp(new_kinds, *_CEILING_BY_NEW_KINDS)
        )
        n_familiar = self.images - self.blank - len(self.strangeness)
        mean = self.confidence / n_familiar if n_familiar else 1.0
        return float(ceiling / max(mean, ceiling)), unfamiliar < _UNCOUNTED


class Drift:
    """Whether a folder or a part of it differs from the training images. Give it to each call of `classify`.

    Another slide or microscope moves all of its images the same way, even if it moves none of them far. A
    change in the mix of classes does not, because each image is compared with its own nearest neighbours.

    The parts are the wells, or else the slides that tiles are cut from, or else the subfolders.

    Examples
    --------
    >>> Drift().found
    False
    """

    def __init__(self) -> None:
        self._whole = _Tally()
        self._parts: dict[str, _Tally] = defaultdict(_Tally)
        #: For each part and class, the number of images and then the sums of their channels' log contrasts.
        self._contrasts: dict[tuple[str, int], np.ndarray] = {}

    def add(self, found: Assessment, images: ImageSet | None = None) -> None:
        """Take note of what was ``found`` of some images. With those ``images``, of their parts too."""
        self._whole.include(_Tally.of(found, slice(None)))
        if images is None:
            return
        names = _parts_of(images)
        for name, rows in names.groupby(names).indices.items():
            self._parts[str(name)].include(_Tally.of(found, rows))
        if images.has_files:  # arrays may be features
            has_class = found.chances.any(axis=1)
            table = pd.DataFrame(np.column_stack([np.ones(len(names)), _log_contrasts(images.images)]))
            sums = table[has_class].groupby([names[has_class], found.chances.argmax(axis=1)[has_class]]).sum()
            self._add_contrasts(dict(zip(sums.index, sums.to_numpy(), strict=True)))

    def _include(self, other: "Drift") -> None:
        self._whole.include(other._whole)
        for name, tally in other._parts.items():
            self._parts[name].include(tally)
        self._add_contrasts(other._contrasts)

    def _add_contrasts(self, more: dict[tuple[str, int], np.ndarray]) -> None:
        for key, sums in more.items():
            self._contrasts[key] = self._contrasts.get(key, 0) + sums

    @property
    def agreement(self) -> float:
        """The mean cosine between two images' offsets from their nearest training images."""
        return self._whole.agreement

    @property
    def found(self) -> bool:
        """Whether many of the images are unfamiliar, or all differ from the training images in one way."""
        return self._whole.has_drifted(_MOST_AGREEMENT)

    @property
    def parts(self) -> list[str]:
        """The wells, slides or subfolders that have drifted, if there are several."""
        if len(self._parts) < 2:
            return []
        agreements = [part.agreement for part in self._parts.values() if part.images >= _LEAST_FOR_DRIFT]
        usual = np.quantile(agreements or [0.0], 0.5, method="lower")
        most = float(np.clip(_OVER_USUAL * usual, _MOST_AGREEMENT, _MOST_AGREEMENT_IN_PART))
        return sorted(name for name, part in self._parts.items() if part.has_drifted(most))

    @property
    def exposures(self) -> pd.DataFrame:
        """The parts that are much dimmer or brighter than the others: ``part``, ``channel`` and ``factor``.

        The features hardly move with the exposure, and yet it tips doubtful images into another class. Each
        class is compared with itself, so a part does not stand out for holding more of a bright one.
        """
        found = pd.DataFrame({"part": [], "channel": [], "factor": []})
        if len(self._parts) < 3 or not self._contrasts:
            return found
        sums = pd.DataFrame(list(self._contrasts.values()), pd.MultiIndex.from_tuples(list(self._contrasts)))
        counts = sums.pop(0)
        for _, of_class in sums.div(counts, axis=0).groupby(level=1):
            weights = counts[of_class.index].to_numpy()
            usual = np.quantile(of_class.to_numpy(), 0.5, axis=0, weights=weights, method="inverted_cdf")
            sums.loc[of_class.index] -= np.outer(weights, usual)
        sizes = counts.groupby(level=0).sum()
        offsets = sums.groupby(level=0).sum().div(sizes, axis=0)[sizes >= _LEAST_FOR_DRIFT]
        if len(offsets) < 3:
            return found
        offsets -= offsets.median()
        limits = np.maximum(np.log(_MOST_CONTRAST), _MOST_DEVIATIONS * 1.48 * offsets.abs().median())
        excess = (offsets.abs() / limits).to_numpy()
        rows = np.flatnonzero(excess.max(axis=1) > 1)
        channels = excess.argmax(axis=1)[rows]
        factors = np.exp(offsets.to_numpy()[rows, channels])
        return pd.DataFrame({"part": offsets.index[rows], "channel": channels, "factor": factors})

    def verdicts(self) -> pd.DataFrame:
        """For each part, the ``trust`` that its probabilities keep, and whether it ``is_counted``.

        When much of a folder is unfamiliar, the rest of it is mostly wrong too. So a part gets the worse of
        its own verdict and the folder's, unless it is large enough to show that it has not drifted itself.
        """
        of_whole = self._whole.verdict()
        rows = {}
        for name, part in self._parts.items():
            is_cleared = part.images >= _LEAST_FOR_DRIFT and not part.has_drifted(_MOST_AGREEMENT)
            rows[name] = part.verdict() if is_cleared else tuple(map(min, part.verdict(), of_whole))
        return pd.DataFrame(list(rows.values()), list(rows), ["trust", "is_counted"])


def tempered(table: pd.DataFrame, images: ImageSet, verdicts: pd.DataFrame) -> pd.DataFrame:
    """The predictions of ``images``, after the `Drift.verdicts` on their parts. No class changes."""
    own = verdicts.loc[_parts_of(images)]
    columns = [name for name in table if name.startswith("p_")]
    chances = table[columns].to_numpy()
    is_lowered = (own["trust"].to_numpy() < 1) & chances.any(axis=1)
    trust = own["trust"].to_numpy()[is_lowered, None]
    lowered = trust * chances[is_lowered] + (1 - trust) / len(columns)
    table = table.assign(unfamiliar=table["unfamiliar"] | ~own["is_counted"].to_numpy())
    table.loc[is_lowered, columns] = lowered.round(4)
    table.loc[is_lowered, "confidence"] = lowered.max(axis=1).round(3)
    return table


def _parts_of(images: ImageSet) -> pd.Series:
    obs = images.obs
    names = obs["file"] if images.cutouts == "tiles" else obs["file"].map(posixpath.dirname).replace("", ".")
    if "well" in obs:
        wells = levels(obs.filter(["file", "plate", "well"]))["well"]
        names = wells.where(wells != "", names)
    return names.astype(str).reset_index(drop=True)


def _log_contrasts(squares: np.ndarray) -> np.ndarray:
    """Of each channel of each image. Unlike a mean, a deviation does not change with a camera's offset."""
    step = max(1, squares.shape[1] // 32)
    planes = np.moveaxis(squares[:, ::step, ::step], 3, 1).reshape(len(squares), squares.shape[3], -1)
    return np.log(np.ascontiguousarray(planes).std(axis=2, dtype=float) + 1e-5)
