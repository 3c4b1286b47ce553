"""Three kinds of lopsided shape at known angles, and models that are fitted on them once."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from rotrbm import ImageSet, InvariantEncoder, RotationInvariantRBM
from rotrbm.io import Settings

_STROKES = {
    "ell": [[(-0.3, -0.6), (-0.3, 0.5), (0.4, 0.5)]],
    "fork": [[(0, 0.65), (0, 0), (-0.45, -0.45)], [(0, 0), (0.25, -0.3)]],
    "hook": [[(0.35, 0.6), (0.35, -0.5), (-0.35, -0.5), (-0.35, 0.05), (0.35, 0.05)]],
}


def draw(kind, angle=0.0, side=32, seed=0):
    """A bright uint8 shape, a little bent by ``seed``, turned counter-clockwise by ``angle``."""
    rng, large = np.random.default_rng(seed), 4 * side
    canvas = Image.new("L", (large, large))
    for stroke in _STROKES[kind]:
        points = (np.array(stroke) + rng.normal(0, 0.025, (len(stroke), 2)) + 1) * large / 2
        ImageDraw.Draw(canvas).line(points.ravel().tolist(), 255, large // 9, "curve")
    return np.asarray(canvas.rotate(angle, Image.Resampling.BICUBIC).reduce(4))


@cache
def shapes(each=16):
    labels = np.repeat(list(_STROKES), each)
    angles = np.random.default_rng(0).uniform(0, 360, len(labels))
    pixels = np.stack([draw(kind, angles[n], seed=n) for n, kind in enumerate(labels)]) / np.float32(255)
    ids = np.array([f"{kind}/{n:02}.png" for n, kind in enumerate(labels)])
    return ImageSet(pixels, ids, labels, np.ones(len(ids)), Settings(32))


@cache
def _fitted(name):
    model = (
        InvariantEncoder(reflections=True, random_state=0)
        if name == "encoder"
        else RotationInvariantRBM(24, n_iter=15, reflections=True, random_state=0)
    )
    return model.fit(shapes().images)


def fitted(name="encoder"):
    """A copy, to which a test may add attributes."""
    model = object.__new__(type(_fitted(name)))
    model.__dict__.update(_fitted(name).__dict__)
    return model


def degrees_apart(a, b):
    return np.abs((np.asarray(a) - b + 180) % 360 - 180)
