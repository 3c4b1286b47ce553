"""How fields were lit, and where they have no data. Both are judged from many pixels."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

_SAMPLE_SIDE = 256
_LEAST_RUN = 16  # pixels of one value along the edge; noise does not make such runs
_BLACK = 0.12  # of the bright level: even dense tissue lets more light through
# How far a field must lean towards dark objects. Fluorescent fields lie under 0.2, and most stained ones over
# 1, but dense tissue lies between. Colour speaks for a stain, and the more so in the bytes of a photograph.
_LEAN_IN_GREY = 0.8
_LEAN_IN_COLOUR = 0.35
_LEAN_IN_PHOTOGRAPH = 0.1


def sample_of(pixels: np.ndarray) -> np.ndarray:
    """An even lattice of the (h, w, c) ``pixels``, which a turn maps onto itself, as float32."""
    lines = []
    for length in pixels.shape[:2]:
        half = np.arange(0, (length + 1) // 2, max(1, length // _SAMPLE_SIDE))
        lines.append(np.union1d(half, length - 1 - half))
    return pixels[lines[0]][:, lines[1]].astype(np.float32)


def data_of(pixels: np.ndarray) -> np.ndarray:
    """Where the (h, w, c) ``pixels`` are neither padding nor NaN."""
    data = np.ones(pixels.shape[:2], bool)
    if pixels.dtype.kind == "f":
        data = np.isfinite(pixels).all(axis=2)
    fill = fill_of(pixels)
    return data if fill is None else data & ~fill


def fill_of(pixels: np.ndarray) -> np.ndarray | None:
    """Where the (h, w, c) ``pixels`` were padded with one value, as aligning and stitching do, or None.

    A background that was clipped to black or white is even too. But it fades into many objects, whereas
    padding ends abruptly, at one large picture. ``pixels`` may be any window of a field.
    """
    picture = _within_margins(pixels)
    patches = _patches_of_fill(pixels[picture])
    if patches is None and pixels[picture].shape == pixels.shape:
        return None
    fill = np.ones(pixels.shape[:2], bool)
    fill[picture] = False if patches is None else patches
    return fill


def _equal(pixels: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce([pixels[..., channel] == level for channel, level in enumerate(value)])


def _within_margins(pixels: np.ndarray) -> tuple[slice, slice]:
    """The rectangle that is left without the whole rows and columns of padding."""
    sides = pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]
    value = next((side[0] for side in sides if len(side) >= _LEAST_RUN and (side == side[0]).all()), None)
    if value is None or (equal := _equal(pixels, value)).all():
        return np.s_[:, :]
    rows, columns = (np.flatnonzero(~equal.all(axis=axis)) for axis in (1, 0))
    spans = []
    for lines, others, plane in ((rows, columns, equal), (columns, rows, equal.T)):
        # Where a clipped background ends, the first line only grazes an object.
        first, last = plane[lines[[0, -1]], others[0] : others[-1] + 1].mean(axis=1) < 0.5
        spans.append(slice(lines[0] if first else None, lines[-1] + 1 if last else None))
    return spans[0], spans[1]


def _patches_of_fill(pixels: np.ndarray) -> np.ndarray | None:
    """Padding of other shapes: the corners of a turned picture, or the missing frames of a mosaic."""
    if min(pixels.shape[:2]) < _LEAST_RUN:
        return None
    inner = pixels[2:-2, 2:-2]  # the outermost lines of some cameras are dead
    edge = np.concatenate([inner[0], inner[:, -1], inner[-1, ::-1], inner[::-1, 0]])
    starts = np.flatnonzero(np.append(True, (edge[1:] != edge[:-1]).any(axis=1)))
    lengths = np.diff(starts, append=len(edge))
    value = edge[starts[lengths.argmax()]]
    if lengths.max() < _LEAST_RUN or not ((edge >= value).all() or (edge <= value).all()):
        return None
    equal = _equal(pixels, value)
    if equal.mean() > (0.9 if len(starts) > 1 else 0.5):
        return None
    areas, count = ndimage.label(equal)
    is_fill = np.zeros(count + 1, bool)
    is_fill[np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]])] = True
    is_fill[0] = False
    fill = is_fill.take(areas)
    n_fill = np.count_nonzero(fill)
    # Clipping leaves its value all over the picture.
    if not n_fill or np.count_nonzero(equal) - n_fill > 0.03 * (fill.size - n_fill):
        return None
    # An edge that came through a lens rises over several pixels.
    steps = []
    for reach in (1, 5):
        beside = pixels[np.nonzero(_grown(fill, reach) & ~fill)].astype(np.float32)
        steps.append(np.median(np.nan_to_num(np.abs(beside - value).max(axis=1))))
    if steps[0] < 0.6 * steps[1]:
        return None
    pieces = np.bincount(ndimage.label(~fill)[0][~fill])
    return fill if pieces.max() >= 0.9 * pieces.sum() else None


def _grown(mask: np.ndarray, reach: int) -> np.ndarray:
    """A dilation by a square. Shifting is several times as fast as SciPy's filter."""
    grown = mask.copy()
    for lines in (grown, grown.T):
        for _ in range(reach):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return grown


def is_coloured(values: np.ndarray) -> bool:
    """Whether the (n, c) ``values`` are red, green and blue that differ by more than a file's compression."""
    if values.shape[1] != 3 or not len(values):
        return False
    # Each channel's own noise makes single pixels differ in a grey picture too, but not the channels' levels.
    levels = np.percentile(values.T.copy(), [1, 10, 50, 90, 99], axis=1)
    return bool(np.ptp(levels, axis=1).max() > 0.02 * levels.max())


class Lighting:
    """What most of a sample of a set's (h, w, c) ``fields`` show: light that is transmitted, or that shines.

    One field can mislead, as dense tissue with a few bright gaps does. Colour pictures and the others vote
    apart, since a folder may hold stained sections beside fluorescence.
    """

    def __init__(self, fields: Iterable[np.ndarray] = ()) -> None:
        self._votes: Counter[tuple[bool, bool | None]] = Counter()
        for pixels in fields:
            self.vote(pixels)

    def vote(self, pixels: np.ndarray, labels: np.ndarray | None = None) -> None:
        self._votes[_in_colour(pixels), is_transmitted(pixels, labels)] += 1

    def is_transmitted(self, pixels: np.ndarray, labels: np.ndarray | None = None) -> bool:
        """The answer for one field of the set. One that is mostly black cannot be outvoted."""
        in_colour = _in_colour(pixels)
        lead = self._votes[in_colour, True] - self._votes[in_colour, False]
        if lead == 0:
            return bool(is_transmitted(pixels, labels))
        sample = sample_of(pixels)
        return lead > 0 and not _is_black(sample[data_of(sample)])

    @property
    def is_stained(self) -> bool:
        """Whether the colour pictures are of transmitted light."""
        return self._votes[True, True] > self._votes[True, False]


def _in_colour(pixels: np.ndarray) -> bool:
    if pixels.shape[2] != 3:
        return False
    values = sample_of(pixels)[::2, ::2].reshape(-1, 3)
    return is_coloured(values[np.isfinite(values).all(axis=1)])


def is_transmitted(pixels: np.ndarray, labels: np.ndarray | None = None) -> bool | None:
    """Whether the (h, w, c) ``pixels`` show dark objects in transmitted light, and not ones that shine.

    It is None if the field shows nothing to judge by. Several channels must all be so, unless they are the
    colours of one picture. The field's mask, ``labels``, helps in dense tissue. In a set, ask `Lighting`.
    """
    sample = sample_of(pixels)
    data = data_of(sample)
    values = sample[data]
    if len(values) < 16:
        return None
    if _is_black(values):
        return False
    if labels is not None and _are_darkest(values, sample_of(labels)[data] > 0):
        return True
    sample[~data] = np.median(values[::4], axis=0)
    covariance = np.atleast_2d(np.cov(values[::4].T))
    is_one_picture = np.all(covariance >= 0.5 * np.sqrt(np.outer(*[np.diag(covariance)] * 2)))
    if is_coloured(values) and pixels.dtype == np.uint8:
        lean = _lean(sample.mean(axis=2), data)
        if lean is not None:
            return lean > _LEAN_IN_PHOTOGRAPH
        is_light = np.median(values) > 128
        return True if is_one_picture or is_light else None  # an even weave of tissue, glass, or noise
    planes = [sample.mean(axis=2)] if is_one_picture else np.moveaxis(sample, 2, 0)
    leans = [lean for plane in planes if (lean := _lean(plane, data)) is not None]
    if not leans:
        return None
    return min(leans) > (_LEAN_IN_COLOUR if is_one_picture and is_coloured(values) else _LEAN_IN_GREY)


def _are_darkest(values: np.ndarray, inside: np.ndarray) -> bool:
    """Nuclei that a protein has left are darker than their cells too, but not than nearly all the rest."""
    if inside.all() or not inside.any():
        return False
    return bool(np.all(values[inside].mean(axis=0) < np.percentile(values[~inside], 10, axis=0)))


def _is_black(values: np.ndarray) -> bool:
    """Whether much of the (n, c) ``values`` is black, or all of one channel nearly is."""
    if not len(values):
        return False
    channels = values[:: 1 + len(values) // 10_000].T.copy()
    dark, bright = np.percentile(channels.max(axis=0), [20, 99])
    palest = np.percentile(channels.min(axis=0), 99)
    return bool(min(dark, palest) <= _BLACK * bright)


def _lean(grey: np.ndarray, data: np.ndarray) -> float | None:
    """Far above 1 if the objects are darker than their background, and far below if they are brighter.

    Objects make the longer tail of the values, once the shading is taken out, and a background is the
    smoother end of them. It is None for mere noise.
    """
    fine = ndimage.uniform_filter(grey, 3)
    detail = (fine - ndimage.uniform_filter(fine, 2 * (min(grey.shape) // 6) + 1))[data]
    darkest, dark, middle, light, lightest = np.percentile(detail, [0.3, 25, 50, 75, 99.7])
    if lightest - darkest <= 5 * (light - dark) and abs(lightest + darkest - 2 * middle) <= light - dark:
        return None
    least = 0.003 * (lightest - darkest)  # a drawing has no noise
    tails = (middle - darkest + least) / (lightest - middle + least)
    roughness = np.abs(fine - ndimage.uniform_filter(fine, 7))[data]
    levels = fine[data]
    low, high = np.percentile(levels, [15, 85])
    grain = (np.median(roughness[levels <= low]) + least) / (np.median(roughness[levels >= high]) + least)
    return float(tails * grain)
