"""How invariant a model is on the user's own images."""

import math
from dataclasses import dataclass

import numpy as np

from ..._neighbours import nearest
from ..._progress import progress
from ...estimators import Encoder, ImagesLike, Pose
from ...geometry import turn
from ...geometry.frame import disc
from ...images import ImageSet, as_image_set
from ...metrics import gamma_score
from ..counting.evaluation import pixel_features
from ..encoding import quiet
from ..table import features_and_pose

_QUARTER_TURNS = (0, 90, 180, 270)
# No two of these differ by a quarter turn, so a model that knows only those gains nothing.
_FIFTH_TURNS = (0, 72, 144, 216, 288)
# A report turns up to 100 images, and fewer of large ones.
_REPORTED_VALUES, _FEWEST_REPORTED = 2**20, 40


@dataclass(frozen=True)
class Invariance:
    """What `measure_invariance` returns.

    Attributes
    ----------
    gamma_quarter, gamma_off_grid : float
        The features' median γ-score over multiples of 90°, and of 72°. It is 1 for invariant features.
    recognised : float
        The share of randomly turned images whose nearest neighbour in the sample is their own original.
    angle_error : float or None
        The median of the degrees by which the predicted angle fails to follow that turn.
    n_images : int
    """

    gamma_quarter: float
    gamma_off_grid: float
    recognised: float
    angle_error: float | None
    n_images: int


def measure_invariance(
    model: Encoder | None,
    images: ImagesLike,
    *,
    max_samples: int = 100,
    random_state: int = 0,
    verbose: bool = False,
) -> Invariance:
    """Turn a sample of ``images``, and see what changes. Their corners, which a turn loses, are blanked.

    Parameters
    ----------
    model : fitted model, or None for raw pixels
    images : images
    max_samples : int, default=100
    random_state : int, default=0
    verbose : bool, default=False
    """
    return _measure([model], as_image_set(images), max_samples, random_state, verbose)[0]


def invariance_beside_pixels(model: Encoder, images: ImageSet, seed: int, verbose: bool) -> list[Invariance]:
    """That of ``model`` and that of raw pixels, on one sample that is turned once for both."""
    count = int(np.clip(_REPORTED_VALUES / math.prod(images.shape[1:]), _FEWEST_REPORTED, 100))
    return _measure([model, None], images, count, seed, verbose)


def _measure(
    models: list[Encoder | None], images: ImageSet, count: int, seed: int, verbose: bool
) -> list[Invariance]:
    rows = images.sample(count, seed)
    squares = images.squares(rows)
    squares = np.where(disc(images.side)[:, :, None], squares, images.backgrounds(squares))
    angles = np.random.default_rng(seed).uniform(0, 360, len(squares))

    def describe(batch: np.ndarray) -> list[tuple[np.ndarray, Pose | None]]:
        return [
            (pixel_features(batch), None)
            if model is None
            else features_and_pose(quiet(model), images.chunk(rows, batch))
            for model in models
        ]

    with progress("Measuring invariance", 3, verbose) as advance:
        turned = turn(squares, angles)
        before, after = describe(squares), describe(turned)
        advance()

        def transform(batch: np.ndarray) -> np.ndarray:
            return np.hstack([features for features, _ in (after if batch is turned else describe(batch))])

        ends, gammas = np.cumsum([features.shape[1] for features, _ in after]), []
        for turns in (_QUARTER_TURNS, _FIFTH_TURNS):
            # Of the turned images, because the score can pass 1 where images tend to point one way.
            scores = np.split(gamma_score(transform, turned, turns), ends[:-1])
            gammas.append([float(np.nanmedian(x)) if np.isfinite(x).any() else math.nan for x in scores])
            advance()

    results = []
    for (own, pose), (changed, turned_pose), quarter, off_grid in zip(before, after, *gammas, strict=True):
        found = nearest(changed, own, 1)[0][:, 0]
        # By content, not by number, since a copy of the original is as good.
        recognised = float(np.mean((squares[found] == squares).all(axis=(1, 2, 3))))
        error = None
        if pose is not None and turned_pose is not None:
            error = float(np.median(np.abs((turned_pose.angle - pose.angle - angles + 180) % 360 - 180)))
        results.append(Invariance(quarter, off_grid, recognised, error, len(squares)))
    return results
