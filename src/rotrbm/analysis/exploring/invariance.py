"""How invariant a model is on the user's own images."""

from dataclasses import dataclass

import numpy as np

from ..._errors import InputError
from ..._neighbours import nearest
from ..._progress import progress
from ...estimators import Encoder, ImagesLike, Pose, Precomputed, as_encoder, quiet
from ...geometry import turn
from ...geometry.frame import disc
from ...images import as_image_set
from ...metrics import gamma_score
from ..counting.evaluation import pixel_features
from ..table import features_and_pose

_QUARTER_TURNS = (0, 90, 180, 270)
# No two of these differ by a quarter turn, so a model that knows only those gains nothing.
_FIFTH_TURNS = (0, 72, 144, 216, 288)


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
    model : model or transformer, or None for raw pixels
    images : images
    max_samples : int, default=100
    random_state : int, default=0
    verbose : bool, default=False
    """
    if model is not None:
        model = as_encoder(model, images, random_state)
    if isinstance(model, Precomputed):
        raise InputError("Invariance is measured by turning images, so it needs a model, not features.")
    images = as_image_set(images)
    rows = images.sample(max_samples, random_state)
    squares = images.squares(rows)
    squares = np.where(disc(images.side)[:, :, None], squares, images.backgrounds(squares))
    angles = np.random.default_rng(random_state).uniform(0, 360, len(squares))
    turned = turn(squares, angles)

    def describe(batch: np.ndarray) -> tuple[np.ndarray, Pose | None]:
        if model is None:
            return pixel_features(batch), None
        return features_and_pose(quiet(model), images.chunk(rows, batch))

    with progress("Measuring invariance", 3, verbose) as advance:
        before, pose = describe(squares)
        after, turned_pose = describe(turned)
        advance()
        gammas = []
        for turns in (_QUARTER_TURNS, _FIFTH_TURNS):
            # Of the turned images, because the score can pass 1 where images tend to point one way.
            scores = gamma_score(
                lambda batch: after if batch is turned else describe(batch)[0], turned, turns
            )
            gammas.append(float(np.nanmedian(scores)) if np.isfinite(scores).any() else np.nan)
            advance()
    # By content, not by number, since a copy of the original is as good.
    recognised = (squares[nearest(after, before, 1)[0][:, 0]] == squares).all(axis=(1, 2, 3))
    error = None
    if pose is not None and turned_pose is not None:
        error = float(np.median(np.abs((turned_pose.angle - pose.angle - angles + 180) % 360 - 180)))
    return Invariance(gammas[0], gammas[1], float(recognised.mean()), error, len(squares))
