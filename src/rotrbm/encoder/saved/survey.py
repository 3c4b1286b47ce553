"""Deciding, from a sample of the training images, how all images are to be prepared."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...geometry import border_value
from ...geometry.frame import centred_grid, disc
from ..recipe import Recipe
from . import preparation as prepare
from .preparation import Preparation


def survey(
    images: np.ndarray,
    recipe: Recipe,
    *,
    framing: str,
    polarity: str,
    centre: bool | str,
    rescale: bool | str,
) -> Preparation:
    """Decide whatever is "auto", from images of shape (n, side, side, channels)."""
    side, channels, most = images.shape[1], images.shape[3], recipe.most_channels
    noise = noise_of(images)
    as_given, sloped = images, False
    if framing != "frame":
        levelled = prepare.without_slope(prepare.rim_constants(side), images.transpose(0, 3, 1, 2))
        sloped = _slope_explains_rim(images, levelled.transpose(0, 2, 3, 1))
        images = levelled.transpose(0, 2, 3, 1) if sloped else images
    borders = border_value(images)
    usual = np.median(borders, axis=0, keepdims=True)
    spread = contrast_of(images - borders, noise)
    uniform = bool(np.mean(np.all(np.abs(borders - usual) <= 0.01 * spread, axis=3)) >= 0.7)
    foreground = images - (usual if uniform else borders)
    asked_for_objects = polarity != "auto" or any(not isinstance(v, str) and v for v in (centre, rescale))
    if framing == "auto":
        full = not asked_for_objects and fills_frame(foreground / spread, noise / spread)
        framing = "frame" if full else "object"

    one_sided = False
    if framing == "frame":
        images, sloped = as_given, False
        usual, uniform = np.median(images[:, disc(side)], axis=(0, 1)), True
        foreground = images - usual
        middle = foreground[:, np.abs(centred_grid(side)) < side / 4]  # well clear of any outline
        lean = middle.sum(axis=(0, 1)) / (np.abs(middle).sum(axis=(0, 1)) + 1e-30)
        one_sided = channels <= most and bool(np.all(np.abs(lean) > 0.9))
        sign = np.where(one_sided & (lean < 0), -1, 1)
    elif polarity == "auto":
        # One vote each, or a hot pixel could win.
        votes = np.sign(np.mean((foreground / spread) ** 3, axis=(1, 2)))
        sign = np.where(votes.sum(axis=0) < 0, -1, 1)
    else:
        sign = np.full(channels, 1 if polarity == "bright" else -1)
    contrast = contrast_of(foreground, noise)
    if np.any(
        contrast > recipe.clear_signal * noise
    ):  # beside a clear channel, one of mere noise is kept faint
        contrast = np.maximum(contrast, recipe.clear_signal * noise)
    gain = sign / contrast
    level = float(np.sqrt(np.mean((noise * gain) ** 2)))
    blur = min(level / recipe.tolerable_noise / (2 * math.sqrt(math.pi)), side / 20)

    decided = Preparation(
        side=side,
        full_frame=framing == "frame",
        background=tuple(usual.ravel().tolist()) if uniform else None,
        gain=tuple(gain.tolist()),
        noise=level / math.sqrt(channels),
        blur=max(blur, recipe.least_blur),
        centre=False,
        rescale=False,
        reach=side / 2,
        one_sided=one_sided,
        sloped=sloped,
        mixing=mixing_of(foreground * gain.astype(np.float32), most) if channels > most else None,
    )
    return decided if decided.full_frame else _place(decided, recipe, as_given, centre, rescale)


def typical_width(preparation: Preparation, recipe: Recipe, images: np.ndarray) -> float:
    """How many input pixels span a typical window."""
    arrays = prepare.constants(preparation)
    planes = prepare.signal(preparation, arrays, images)
    return 2 * float(np.median(prepare.window(preparation, recipe, arrays, planes)[2]))


def _place(
    decided: Preparation, recipe: Recipe, images: np.ndarray, centre: bool | str, rescale: bool | str
) -> Preparation:
    arrays = prepare.constants(decided)
    planes = prepare.signal(decided, arrays, images)
    row, column, radius = prepare.locate(decided, arrays, planes)
    middle = (decided.side - 1) / 2
    small, large = np.percentile(radius, [10, 90])
    offset = np.percentile(np.hypot(row - middle, column - middle), 90)
    off_centre = offset > recipe.centred_within * decided.side
    if (
        centre == "auto"
        and off_centre
        and _centred_among_others(planes, decided.noise, recipe.centred_within)
    ):
        centre = False  # it is neighbours or stars that pull the centroid away, and they spoil the size too
    if rescale == "auto":
        # Zooming in on the middle would cut off an object that is left elsewhere.
        rescale = bool(large > recipe.same_size_within * small and (centre or not off_centre))
    if centre == "auto":
        centre = bool(rescale or off_centre)
    reach = max(recipe.reach * float(np.median(radius)), 1.8 * float(large))
    reach = min(reach if centre or rescale else math.inf, decided.side / 2 + 0.5)
    return replace(decided, centre=bool(centre), rescale=bool(rescale), reach=reach)


def _slope_explains_rim(images: np.ndarray, levelled: np.ndarray) -> bool:
    """Whether, in most images, a tilted plane accounts for most of what varies along the rim."""
    ring = prepare.rim(images.shape[1])
    before, after = (
        x.reshape(len(x), -1, x.shape[3])[:, ring].var(axis=1).sum(axis=1) for x in (images, levelled)
    )
    return bool(np.mean(after < 0.4 * before) > 0.5)


def _centred_among_others(planes: np.ndarray, noise: float, within: float) -> bool:
    """Whether nearly every image has a blob of its own in the very middle, whatever else is around it."""
    side = planes.shape[-1]
    sigma, middle, offsets = prepare.locating_blur(side), side // 2, []
    for image in ndimage.gaussian_filter(planes[:200].mean(axis=1), sigma, axes=(1, 2)):
        blobs = ndimage.label(image > max(0.3 * image[middle, middle], noise / sigma))[0]
        own = (blobs == blobs[middle, middle]) & (blobs > 0)
        offsets.append(abs(centred_grid(side)[own].mean()) if own.any() else side)
    return bool(np.percentile(offsets, 85) <= within * side)


def noise_of(images: np.ndarray) -> np.ndarray:
    """Each channel's noise deviation, from differences between nearby pixels on the border."""
    edges = np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]])
    if edges.shape[1] < 3:
        return np.zeros(images.shape[3])
    # Two pixels apart, because resizing makes direct neighbours' noise alike.
    return np.median(np.abs(edges[:, 2:] - edges[:, :-2]), axis=(0, 1)) / (0.6745 * math.sqrt(2))


def contrast_of(foreground: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Each channel's typical peak, measured under enough blur that noise does not pass for it."""
    peaks = np.abs(foreground).max(axis=(1, 2))
    if np.any(noise > 0.05 * np.median(peaks, axis=0)):
        sigma = 1.5 * prepare.locating_blur(foreground.shape[1])
        peaks = np.abs(ndimage.gaussian_filter(foreground, sigma, axes=(1, 2))).max(axis=(1, 2))
    contrast = np.maximum(np.percentile(peaks, 75, axis=0), noise)
    return np.where(contrast > 0, contrast, np.where(peaks.max(axis=0) > 0, peaks.max(axis=0), 1))


def fills_frame(foreground: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the images lack an object with background around it."""
    n, side = foreground.shape[:2]
    sigma = prepare.locating_blur(side)
    strength = np.abs(ndimage.gaussian_filter(foreground, sigma, axes=(1, 2))).mean(axis=3).reshape(n, -1)
    floor = 0.15 * strength.max(axis=1, keepdims=True) + 2.5 * noise.mean() / (2 * math.sqrt(math.pi) * sigma)
    present = strength > floor
    on_rim, in_disc = present[:, prepare.rim(side)].mean(axis=1), present[:, disc(side).ravel()].mean(axis=1)
    return bool(np.median(on_rim) > 0.5 or on_rim.mean() >= 0.65 * in_disc.mean())


def mixing_of(foreground: np.ndarray, count: int) -> tuple[tuple[float, ...], ...]:
    """The leading principal axes of the channels, scaled so that the first keeps a contrast of about 1."""
    pixels = foreground.reshape(-1, foreground.shape[3])
    axes = np.linalg.eigh(pixels.T @ pixels)[1][:, ::-1][:, :count].T
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1) / np.abs(axes[0]).sum()
    return tuple(map(tuple, axes.tolist()))
