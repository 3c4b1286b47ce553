"""What an untidy laboratory does to an image. Benchmarks and tests lay these over real fields and slides.

Each artefact takes an image, (h, w) or (h, w, c) of any dtype, and a seed, and gives one of the same shape
and dtype. Strengths are shares of the image's own levels. Those that cover part of an image also take
``where``, a mask of the pixels that they may cover. `ARTEFACTS` lists them all.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage

#: The share of red, green and blue light that a marker's ink lets through.
INKS = {
    "black": (0.12, 0.12, 0.14),
    "blue": (0.15, 0.35, 0.75),
    "green": (0.15, 0.55, 0.42),
    "red": (0.85, 0.18, 0.22),
}


def stuck_pixels(image: np.ndarray, seed: int = 0, share: float = 1e-4) -> np.ndarray:
    """At least five pixels are stuck at saturation, and as many at zero."""
    rng = np.random.default_rng(seed)
    values = _values(image)
    count = max(5, round(share * values[..., 0].size))
    for level in (0, _saturation(image)):
        values[rng.integers(len(values), size=count), rng.integers(values.shape[1], size=count)] = level
    return _like(image, values)


def debris(
    image: np.ndarray, seed: int = 0, count: int = 3, radius: float = 6, where: np.ndarray | None = None
) -> np.ndarray:
    """Ragged crumbs, which are saturated on a dark background and nearly opaque on a light one."""
    level = 0.1 * _levels(image)[1] if _is_light(image) else _saturation(image)
    return _blend(image, level, _crumbs(image, seed, count, radius, where))


def bright_speck(
    image: np.ndarray, seed: int = 0, radius: float = 10, where: np.ndarray | None = None
) -> np.ndarray:
    """One saturated crumb, on any background."""
    return _blend(image, _saturation(image), _crumbs(image, seed, 1, radius, where))


def vignetting(image: np.ndarray, seed: int = 0, loss: float = 0.3, frame: int | None = None) -> np.ndarray:
    """The light falls by about ``loss`` towards the corners of the image, or of each ``frame`` px of it."""
    centre = np.random.default_rng(seed).uniform(-0.1, 0.1, 2)
    offsets = []
    for length, middle in zip(image.shape[:2], centre, strict=True):
        period = frame or length
        offsets.append(2 * (np.arange(length) % period + 0.5) / period - 1 - middle)
    return _lit(image, 1 - loss * np.add.outer(offsets[0] ** 2, offsets[1] ** 2) / 2)


def gradient(image: np.ndarray, seed: int = 0, loss: float = 0.3) -> np.ndarray:
    """The light falls by ``loss`` from one side to the other, in any direction."""
    angle = np.random.default_rng(seed).uniform(0, 2 * np.pi)
    ramp = np.add.outer(np.arange(len(image)) * np.sin(angle), np.arange(image.shape[1]) * np.cos(angle))
    return _lit(image, 1 - loss * (ramp - ramp.min()) / np.ptp(ramp))


def offset(image: np.ndarray, seed: int = 0, share: float = 0.2) -> np.ndarray:
    """A camera's offset or stray light, of about ``share`` of the image's bright level.

    Where the dtype has no room for it, the exposure is shortened too, so that nothing more is clipped.
    """
    added = share * np.random.default_rng(seed).uniform(0.8, 1.2) * _levels(image)[1]
    values = _values(image)
    if image.dtype.kind in "iu":
        values *= min(1, (np.iinfo(image.dtype).max - added) / max(values.max(), 1))
    return _like(image, values + added)


def fill(
    image: np.ndarray, seed: int = 0, white: bool = False, where: np.ndarray | None = None
) -> np.ndarray:
    """Zeros or white in a margin along two sides, as alignment leaves; or in all of ``where``."""
    if where is None:
        rng = np.random.default_rng(seed)
        down, across = np.ceil(rng.uniform(0.05, 0.1, 2) * image.shape[:2]).astype(int)
        where = np.ones(image.shape[:2], bool)
        where[down:, across:] = False
        where = where[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    return _blend(image, _saturation(image) if white else 0, where)


def stripes(image: np.ndarray, seed: int = 0, depth: float = 0.06, width: int | None = None) -> np.ndarray:
    """A line scanner's lanes, along rows or columns. Each has its own gain, and is darker at one edge."""
    rng = np.random.default_rng(seed)
    axis = rng.integers(2)
    width = width or int(rng.integers(40, 160))
    lane, within = np.divmod(np.arange(image.shape[axis]), width)
    gain = 1 - depth * (rng.random(lane[-1] + 1)[lane] + within / width) / 2
    return _lit(image, np.expand_dims(gain, 1 - axis))


def pen(
    image: np.ndarray,
    seed: int = 0,
    ink: str | None = None,
    width: float | None = None,
    where: np.ndarray | None = None,
) -> np.ndarray:
    """A marker's wavering ring, whose ink lies unevenly. It is one of `INKS`, or any of them."""
    rng = np.random.default_rng(seed)
    shape = image.shape[:2]
    passed = np.array(INKS[ink or rng.choice(list(INKS))])
    if image.shape[2:] != (3,):
        passed = passed.mean(keepdims=True)
    width = width or 0.05 * min(shape)
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape), indexing="ij", sparse=True)
    ring = 0.88 + 0.04 * np.sin(3 * np.arctan2(y, x) + rng.uniform(0, 2 * np.pi))
    distance = np.abs(np.hypot(y, x) - ring) * min(shape) / 2
    thickness = np.clip((width / 2 - distance) / 3, 0, 1) * (1 + 0.15 * _grain(rng, shape, 8))
    if where is not None:
        thickness *= where
    return _like(image, _values(image) * passed ** thickness[..., None])


def noise(image: np.ndarray, seed: int = 0, share: float = 0.04) -> np.ndarray:
    """Read noise and shot noise, which together deviate by ``share`` of the contrast at the bright level."""
    values = _values(image)
    low, high = _levels(image)
    deviation = share * (high - low) * np.sqrt(0.5 + 0.5 * np.clip((values - low) / (high - low), 0, 1))
    draws = np.random.default_rng(seed).standard_normal(values.shape, np.float32)
    return _like(image, values + deviation * draws)


def blur(image: np.ndarray, seed: int = 0, sigma: float = 1.5) -> np.ndarray:
    """The image is out of focus by about ``sigma`` px."""
    sigma *= np.random.default_rng(seed).uniform(0.9, 1.1)
    return _like(image, ndimage.gaussian_filter(_values(image), (sigma, sigma, 0)))


ARTEFACTS: dict[str, Callable[..., np.ndarray]] = {
    "stuck pixels": stuck_pixels,
    "debris": debris,
    "bright speck": bright_speck,
    "vignetting": vignetting,
    "vignetting of frames": partial(vignetting, loss=0.15, frame=256),
    "gradient": gradient,
    "offset": offset,
    "zero fill": fill,
    "white fill": partial(fill, white=True),
    "stripes": stripes,
    "pen": pen,
    "noise": noise,
    "blur": blur,
}


def _values(image: np.ndarray) -> np.ndarray:
    """A copy in floats, (h, w, c)."""
    return np.atleast_3d(image).astype(np.result_type(image.dtype, np.float32))


def _like(image: np.ndarray, values: np.ndarray) -> np.ndarray:
    if image.dtype.kind in "iu":
        limits = np.iinfo(image.dtype)
        values = np.clip(np.rint(values), limits.min, limits.max)
    elif image.dtype.kind == "b":
        values = values > 0.5
    return values.astype(image.dtype).reshape(image.shape)


def _levels(image: np.ndarray) -> tuple[float, float]:
    """The image's dark and bright levels."""
    low, high = np.percentile(_values(image[::2, ::2]), [0.5, 99.5])
    return float(low), float(high if high > low else max(image.max(), low + 1))


def _is_light(image: np.ndarray) -> bool:
    return bool(np.median(_values(image[::2, ::2])) > np.mean(_levels(image)))


def _saturation(image: np.ndarray) -> float:
    """White: the top of an integer's range, and far above the brightest of floats on a dark background."""
    if image.dtype.kind in "iu":
        return float(min(np.iinfo(image.dtype).max, max(65535, image.max())))
    return float(image.max()) * (1.05 if _is_light(image) else 10)


def _lit(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return _like(image, _values(image) * gain[..., None].astype(np.float32))


def _blend(image: np.ndarray, level: float, share: np.ndarray) -> np.ndarray:
    share = share[..., None].astype(np.float32)
    return _like(image, (1 - share) * _values(image) + share * level)


def _grain(rng: np.random.Generator, shape: tuple[int, ...], size: int) -> np.ndarray:
    """Smooth noise of a deviation near 1, with a grain of ``size`` px."""
    coarse = rng.standard_normal([n // size + 2 for n in shape], np.float32)
    return ndimage.zoom(coarse, size, order=1)[: shape[0], : shape[1]]


def _crumbs(image: np.ndarray, seed: int, count: int, radius: float, where: np.ndarray | None) -> np.ndarray:
    """How much of each pixel is covered by crumbs, whose centres lie in ``where``."""
    rng = np.random.default_rng(seed)
    shape = image.shape[:2]
    allowed = np.flatnonzero(np.ones(shape, bool) if where is None else where)
    covered = np.zeros(shape, np.float32)
    reach = int(2 * radius) + 2
    for row, column in zip(*np.unravel_index(rng.choice(allowed, count), shape), strict=True):
        near = np.s_[
            max(row - reach, 0) : min(row + reach, shape[0]),
            max(column - reach, 0) : min(column + reach, shape[1]),
        ]
        y, x = np.ogrid[near]
        angle = np.arctan2(y - row, x - column)
        edge = radius * (1 + sum(0.15 * np.sin(n * angle + rng.uniform(0, 2 * np.pi)) for n in (2, 3, 5)))
        covered[near] = np.maximum(covered[near], np.clip(edge - np.hypot(y - row, x - column), 0, 1))
    return covered
