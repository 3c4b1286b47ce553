"""A small rotated set that ships with scikit-learn."""

import numpy as np
from scipy import ndimage

from ..geometry import turn
from ._splits import Dataset, Split


def load_digits_rot(*, copies: int = 3, random_state: int = 0) -> Dataset:
    """scikit-learn's 1,797 digits (Alpaydin and Kaynak), enlarged to 28 × 28 and turned at random.

    Two thirds of the digits train and one third test. Each appears ``copies`` times, at different
    angles, and always within one split. No network is needed.
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    enlarged = ndimage.zoom(digits.images / 16, (1, 2.5, 2.5), grid_mode=True, mode="grid-constant")
    upright = np.pad(np.clip(enlarged, 0, 1), ((0, 0), (4, 4), (4, 4))).astype(np.float32)
    rng = np.random.RandomState(random_state)

    def rotated(rows: np.ndarray) -> Split:
        rows = rng.permutation(np.tile(rows, copies))
        angles = rng.uniform(0, 360, len(rows))
        return Split(turn(upright[rows, :, :, None], angles)[..., 0], digits.target[rows], angles)

    train, test = np.split(rng.permutation(len(upright)), [2 * len(upright) // 3])
    return Dataset("digits-rot", rotated(train), None, rotated(test))
