"""Whether a mask lies where its image's objects are, or is flipped, turned or shifted.

A true mask need not show in its image: its objects may be faint, or seen only in another channel. So a poor
match proves nothing. A mask is misplaced only if it matches far better in one particular other place.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._planes import block_means

#: What may have been done to a mask, and how that is undone.
TURNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "flipped top to bottom": np.flipud,
    "flipped left to right": np.fliplr,
    "turned by 180°": lambda mask: mask[::-1, ::-1],
    "transposed": np.transpose,
    "turned by 90° clockwise": np.rot90,
    "turned by 90° anticlockwise": lambda mask: np.rot90(mask, -1),
    "transposed and turned by 180°": lambda mask: mask[::-1, ::-1].T,
}

# A field is shrunk to this longer side, unless its objects would then be under `_DIAMETER` wide.
_SIDE = 192
_DIAMETER = 6
_MOST_SIDE = 1024
_LEAST_SIDE = 16

# Scores are in standard deviations of the scores of all shifts.
_CLEAR = 4.0  # a match that is no accident
_BEYOND_DOUBT = 8.0  # the same among many images
_CLEAR_ALONE = 10.0  # the same for a shift that rests on one object, which may have a twin somewhere
_UNRIVALLED = 1.3  # the right place scores this many times as much as any other
_FAR_AHEAD = 1.5  # and a place that takes both a turn and a shift, this many
_NEARLY = 0.6  # a mask that gets this share of the best score where it is, is left there
_TRACED = 0.6  # outlines of which this share runs along edges were drawn on those edges
_MANY = 5  # so many traced objects settle it, even where a regular pattern offers other places as good
# A shift that leaves objects this much of their pixels is within the error of drawing them. Slopes are less
# exact than lines, since the relief of DIC and a nucleus at the side of its cell displace them.
_OVERLAP_BY_LINES = 0.7
_OVERLAP_BY_SLOPES = 0.3
_LEAST_SHIFT = 5  # pixels: the channels of a microscope are often a little apart
_HOLDS = 0.8  # loose outlines hold this share of what they would hold in their best place


class _Place(NamedTuple):
    """Where a mask matches best: after one of `TURNS`, or else a shift of rows and columns."""

    turn: str | None
    shift: tuple[int, int] = (0, 0)

    def move(self, mask: np.ndarray) -> np.ndarray:
        if self.turn is None:
            return np.roll(mask, self.shift, (0, 1))
        return turned(mask, self.turn)


class Fit(NamedTuple):
    """How a mask lies on an image."""

    fault: str | None = None  # such as "transposed"
    #: It has many objects and no known fault, but their outlines do not show in the image.
    is_unseen: bool = False


class _Shrunk(NamedTuple):
    """An image and a mask at the scale of its objects."""

    factor: int
    pixels: np.ndarray
    edges: np.ndarray
    owners: np.ndarray
    body: np.ndarray
    lines: "_Match"


def fit_of(pixels: np.ndarray, labels: np.ndarray, scale: float = 1.0) -> Fit:
    """How a label image, (h, w), lies on ``pixels``, (h, w, c).

    ``scale`` is the side of their pixel in those of the full-size image.
    """
    both = _shrunk(pixels, labels)
    if both is None or both.lines.as_given >= max(_CLEAR, _NEARLY * both.lines.best):
        return Fit()
    fault = _fault(both, scale)
    return Fit(fault, bool(fault is None and both.lines.as_given < _CLEAR and both.owners.max() >= _MANY))


def is_mask_of(pixels: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a mask's outlines run along the edges of ``pixels`` beyond all doubt."""
    both = _shrunk(pixels, labels)
    return both is not None and bool(both.lines.as_given >= max(_BEYOND_DOUBT, 0.9 * both.lines.best))


def _shrunk(pixels: np.ndarray, labels: np.ndarray) -> _Shrunk | None:
    """None if the mask is empty, or its objects nearly fill the image."""
    factor = _shrinking(labels)
    if not factor or min(labels.shape) < _LEAST_SIDE * factor:
        return None
    small = _finite_means(pixels, factor)
    owners, body = _shrunk_mask(labels, factor)
    edges = np.array([_edges(small[..., channel]) for channel in range(small.shape[2])])
    # Squaring a direction makes it blind to which side is brighter, as bright field and touching cells need.
    lines = _Match(np.mean(edges**2, axis=0), body, signed=False)
    return _Shrunk(factor, small, edges, owners, body, lines)


def _fault(both: _Shrunk, scale: float) -> str | None:
    factor, small, edges, owners, body, lines = both
    # The slopes of an object also show through an outline that is too wide for it, such as its cell's.
    slopes = _Match(edges.mean(axis=0), body, signed=True)
    for match, tolerated in ((lines, _OVERLAP_BY_LINES), (slopes, _OVERLAP_BY_SLOPES)):
        place = match.better_place(owners)
        if place is None or _holds_as_much(small, edges, body, place):
            continue
        if place.turn is not None:
            return place.turn
        down, right = np.rint(-factor * scale * _unwrapped(place.shift, body)).astype(int).tolist()
        overlap = np.mean(place.move(owners)[owners > 0] == owners[owners > 0])
        if overlap < tolerated and math.hypot(down, right) >= _LEAST_SHIFT:
            return f"shifted by about {right:,} px in x and {down:,} px in y"
    turn = lines.turn_with_shift() if owners.max() >= _MANY else None
    return turn and f"{turn} and shifted"


def turned(mask: np.ndarray, turn: str) -> np.ndarray:
    """A mask with one of `TURNS` undone. Outlines keep their top left corner if rows and columns swap."""
    height, width = mask.shape
    moved = TURNS[turn](mask)[:height, :width]
    return np.pad(moved, ((0, height - moved.shape[0]), (0, width - moved.shape[1])))


def correlation(image: np.ndarray, template: np.ndarray) -> np.ndarray:
    """The real dot product of the two for each shift of ``template``, which wraps around."""
    from scipy.fft import fft2, ifft2

    return np.asarray(ifft2(fft2(image) * fft2(template).conj()).real)


class _Match:
    """How well a mask's outlines run along an image's edges, under every shift."""

    def __init__(self, edges: np.ndarray, body: np.ndarray, signed: bool) -> None:
        self._edges = edges - edges.mean()
        self._body = body
        self._signed = signed
        raw = correlation(self._edges, self._template(body))
        self._deviation = float(raw.std()) or 1.0
        self.scores = self._score(raw)
        self.as_given = self.scores[np.ix_([-1, 0, 1], [-1, 0, 1])].max()
        self._turns = {turn: self._score(self._agreement(_Place(turn)).sum()) for turn in TURNS}
        self.best = max(self.scores.max(), *self._turns.values())

    def better_place(self, owners: np.ndarray) -> _Place | None:
        """The one place where the mask matches clearly, and far better than where it is."""
        from scipy.ndimage import maximum_filter

        peaks = np.sort(self.scores[self.scores == maximum_filter(self.scores, 7, mode="wrap")])
        row, column = np.unravel_index(self.scores.argmax(), self.scores.shape)
        turn = max(self._turns, key=self._turns.__getitem__)
        # A round object fits as well shifted as flipped, and a flip is much the less likely by chance.
        if self._turns[turn] >= 0.9 * peaks[-1]:
            place, score = _Place(turn), self._turns[turn]
        else:
            place, score = _Place(None, (int(row), int(column))), peaks[-1]
        if score < _CLEAR or self.as_given >= _NEARLY * score:
            return None

        outline_length = np.abs(self._template(place.move(self._body))).sum()
        traced = score * self._deviation >= _TRACED * outline_length
        if traced and owners.max() >= _MANY:
            return place
        if len(peaks) < 2 or score < _UNRIVALLED * peaks[-2]:
            return None
        if place.turn is not None or (traced and score >= _CLEAR_ALONE):
            return place
        nearest = maximum_filter(place.move(owners), 7, mode="wrap")
        by_object = self._score(np.bincount(nearest.ravel(), self._agreement(place).ravel()))
        return place if score - by_object.max() >= _CLEAR else None

    def turn_with_shift(self) -> str | None:
        """The one turn after which some shift matches clearly. There are many more ways to be lucky here."""
        best = {}
        for turn in TURNS:
            raw = correlation(self._edges, self._template(turned(self._body, turn)))
            best[turn] = self._score(raw).max()
        *_, rival, score = sorted([self.best, *best.values()])
        if score < max(_CLEAR, _FAR_AHEAD * rival) or score == self.best:
            return None
        return max(best, key=best.__getitem__)

    def _template(self, body: np.ndarray) -> np.ndarray:
        slope = _gradient(body)
        return slope if self._signed else slope**2 / (np.abs(slope) + 1e-6)

    def _agreement(self, place: _Place) -> np.ndarray:
        """What each pixel adds to the score of a place."""
        if place.turn is None:  # a mask that has wrapped around must not get an outline at the seam
            template = place.move(self._template(self._body))
        else:
            template = self._template(place.move(self._body))
        return np.asarray((self._edges * template.conj()).real)

    def _score(self, raw: np.ndarray) -> np.ndarray:
        # Objects may be darker than their surroundings, which gives slopes the opposite sign.
        return (np.abs(raw) if self._signed else raw) / self._deviation


def _holds_as_much(small: np.ndarray, edges: np.ndarray, body: np.ndarray, place: _Place) -> bool:
    """Whether a mask holds its objects already. A loose outline can be slid until it touches their edge."""
    from scipy.ndimage import maximum_filter

    brightness = small.mean(axis=2)
    texture = np.mean(np.abs(edges) ** 2, axis=0)
    contrasts = []
    # An object's own edge is part of its texture.
    for content, mask in ((brightness, body), (texture, maximum_filter(body, 3))):
        centred = content - content.mean()
        chance = correlation(centred, mask).std() or 1.0
        contrasts.append([abs(np.sum(centred * cover)) / chance for cover in (mask, place.move(mask))])
    here, there = max(contrasts, key=max)  # by what tells the objects from their background best
    return bool(here > max(_HOLDS * there, 2))


def _unwrapped(shift: tuple[int, int], body: np.ndarray) -> np.ndarray:
    """Of the two shifts along each axis that wrap around to the same, the one that keeps most of the mask."""
    steps = []
    for axis, step in enumerate(shift):
        profile = body.sum(axis=1 - axis)
        stays = profile[: len(profile) - step].sum() >= profile.sum() / 2
        steps.append(step if stays else step - len(profile))
    return np.array(steps)


def _shrinking(labels: np.ndarray) -> int:
    """The factor by which to shrink a field, or 0 if it has no objects."""
    least = math.ceil(max(labels.shape) / _MOST_SIDE)
    sample = labels[::least, ::least]
    _, areas = np.unique(sample[sample != 0], return_counts=True)
    if not len(areas):
        return 0
    diameter = 2 * least * math.sqrt(np.median(areas) / math.pi)
    return max(least, min(int(diameter / _DIAMETER), math.ceil(max(labels.shape) / _SIDE)))


def _whole_blocks(array: np.ndarray, factor: int) -> np.ndarray:
    """The middle of an array, so that flipping and shrinking can be done in either order."""
    height, width = array.shape[:2]
    top = height % factor // 2
    left = width % factor // 2
    return array[top : top + height - height % factor, left : left + width - width % factor]


def _finite_means(pixels: np.ndarray, factor: int) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        means = block_means(_whole_blocks(pixels, factor), factor, axis=0)
    return np.nan_to_num(means, posinf=0, neginf=0)


def _shrunk_mask(labels: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """The objects, numbered from 1; and how much of each pixel they cover, with a gap where two touch."""
    sample = _whole_blocks(labels, factor)[factor // 2 :: factor, factor // 2 :: factor]
    owners = np.searchsorted(np.union1d(sample, np.zeros(1, sample.dtype)), sample)
    body = _finite_means(labels != 0, factor)
    for numbers, cover in ((owners, body), (owners.T, body.T)):
        touching = (numbers[1:] != numbers[:-1]) & (numbers[1:] > 0) & (numbers[:-1] > 0)
        cover[1:][touching] = 0
    return owners, body


def _gradient(plane: np.ndarray) -> np.ndarray:
    """The slope of a smoothed plane as complex numbers, x + iy."""
    from scipy.ndimage import gaussian_filter

    down, across = np.gradient(gaussian_filter(plane, 0.9, mode="nearest", radius=2))
    return np.asarray(across + 1j * down)


def _edges(plane: np.ndarray) -> np.ndarray:
    """The gradient, with a length of nearly 1 at any clear edge, so that bright debris counts no more."""
    slope = _gradient((plane - plane.min()) / (np.ptp(plane) or 1))
    length = np.abs(slope)
    usual, steep = np.percentile(length[::2, ::2], [50, 99]).tolist()
    return np.asarray(slope / np.hypot(length, max(2 * usual, 0.1 * steep, 1e-6)))
