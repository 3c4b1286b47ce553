"""How a field was lit, and where it has no data. Both are judged from many pixels, never from an extreme."""

import numpy as np
from scipy import ndimage

_SAMPLE_SIDE = 512
_LEAST_RUN = 16  # pixels of one value along the edge; noise does not make such runs


def sample_of(pixels: np.ndarray) -> np.ndarray:
    """An even lattice of the (h, w, c) ``pixels``, which a turn maps onto itself, as float32."""
    lines = []
    for length in pixels.shape[:2]:
        half = np.arange(0, (length + 1) // 2, max(1, length // _SAMPLE_SIDE))
        lines.append(np.union1d(half, length - 1 - half))
    return pixels[np.ix_(*lines)].astype(np.float32)


def fill_of(pixels: np.ndarray) -> np.ndarray | None:
    """Where the (h, w, c) ``pixels`` were padded with one value, as aligning and stitching do, or None.

    A background that was clipped to black is even too. But what it leaves is many objects, and what
    padding leaves is one large picture.
    """
    edge = np.concatenate([pixels[0], pixels[:, -1], pixels[-1, ::-1], pixels[::-1, 0]])
    starts = np.flatnonzero(np.append(True, (edge[1:] != edge[:-1]).any(axis=1)))
    lengths = np.diff(starts, append=len(edge))
    if lengths.max() < _LEAST_RUN:
        return None
    value = edge[starts[lengths.argmax()]]
    equal = np.logical_and.reduce([pixels[..., channel] == level for channel, level in enumerate(value)])
    # Padding lies beyond the picture's own values, where an even background lies among them.
    difference = pixels[::4, ::4][~equal[::4, ::4]].astype(np.float32) - value
    if difference.size < equal[::4, ::4].size / 4:
        return None
    near, middle = np.percentile(np.abs(difference).max(axis=1), [5, 50])
    if near <= 1 and pixels.dtype.kind != "f" and middle > 0:
        return None
    areas, _ = ndimage.label(equal)
    at_edge = np.unique(np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]]))
    fill = np.isin(areas, at_edge[at_edge > 0])
    pieces = np.bincount(ndimage.label(~fill)[0].ravel())[1:]
    return fill if pieces.max() > 0.9 * pieces.sum() else None


def data_of(pixels: np.ndarray) -> np.ndarray:
    """Where the (h, w, c) ``pixels`` are neither padding nor NaN."""
    data = np.ones(pixels.shape[:2], bool)
    if pixels.dtype.kind == "f":
        data = np.isfinite(pixels).all(axis=2)
    fill = fill_of(pixels)
    return data if fill is None else data & ~fill


def is_coloured(values: np.ndarray) -> bool:
    """Whether the (n, c) ``values`` are red, green and blue that differ by more than a file's compression."""
    if values.shape[1] != 3 or not len(values):
        return False
    return bool(np.ptp(values.T, axis=0).mean() > 0.01 * np.percentile(values, 99))


def is_transmitted(pixels: np.ndarray) -> bool | None:
    """Whether the (h, w, c) ``pixels`` show dark objects in transmitted light, and not ones that shine.

    It is None if the field shows nothing to judge by.
    """
    sample = sample_of(pixels)
    data = data_of(sample)
    values = sample[data]
    if len(values) < 16:
        return None
    grey = np.where(data, sample.mean(axis=2), np.median(values[::4].mean(axis=1)))
    if is_coloured(values):
        # Even dense tissue lets light through. Between things that shine, a picture is nearly black.
        dark, bright = np.percentile(values.T.max(axis=0), [20, 99])
        if dark > 0.12 * bright > 0 and np.median(values.T.min(axis=0)) > 0.05 * bright:
            return True if dark > 0.25 * bright else _tail_is_dark(grey, data) is not False
        return False
    dark, bright = np.percentile(values, [10, 99])
    return _tail_is_dark(grey, data) if dark > 0.2 * bright > 0 else False


def _tail_is_dark(grey: np.ndarray, data: np.ndarray) -> bool | None:
    """Whether the objects are darker than what surrounds them, once the shading is taken out."""
    fine = ndimage.uniform_filter(grey, 3)
    detail = (fine - ndimage.uniform_filter(fine, 2 * (min(grey.shape) // 6) + 1))[data]
    darkest, dark, middle, light, lightest = np.percentile(detail, [0.3, 25, 50, 75, 99.7])
    if lightest - darkest <= 5 * (light - dark) and abs(lightest + darkest - 2 * middle) <= light - dark:
        return None  # noise has tails like these
    return bool(middle - darkest > 1.2 * (lightest - middle))
