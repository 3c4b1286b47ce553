"""Measuring a set's levels, which the two views then apply to every image."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..._border import border
from ...geometry.frame import centred_grid
from ...objects import outlining
from ..recipe import Recipe
from .clutter import centroid_and_radius, find_marks, pure_pixels
from .views import Statistics, TwoViews, log_ratio

# These only word hints and reports, and shape no feature.
_FRAMED = 64  # images
_FIELD_SIDE = 200
_FIELD_OBJECTS = 8


def measure_set(
    images: np.ndarray,
    scales: np.ndarray | None,
    recipe: Recipe,
    *,
    framing: str,
    polarity: str,
    centre: bool | str,
    rescale: bool | str,
) -> Statistics:
    """The statistics of a sample of the training images, (n, side, side, channels)."""
    side = images.shape[1]
    channels = images.shape[3]
    levels = Statistics(
        side=side,
        background=(0.0,) * channels,
        gain=(1.0,) * channels,
        noise=0.0,
        blur=recipe.least_blur,
        full_frame=framing == "frame",
        centre=framing != "frame" and bool(centre),
        rescale=framing != "frame" and bool(rescale),
        centre_frame=centre != "auto" and bool(centre),
        rescale_frame=rescale != "auto" and bool(rescale),
        black=min(float(images.min()), 0.0),
        white=max(float(images.max()), 1.0) if images.min() >= 0 else float(images.max()),
    )
    if scales is not None:
        spread = np.ptp(np.percentile(np.log(scales), [5, 95]))
        levels = replace(levels, scale=float(np.median(scales)), scales_vary=bool(spread > 0.1))
    levels = _with_contrast(TwoViews(levels, recipe), images, polarity)
    black, white = pure_pixels(levels, recipe, images)
    ink = (black | white)[:, np.abs(centred_grid(side)) < 0.3 * side].mean(axis=1)
    views = TwoViews(replace(levels, solid=bool(np.median(ink) > recipe.solid_above)), recipe)

    small = views.shrunk(images, (~find_marks(views.levels, recipe, images)).astype(np.float32))
    views = TwoViews(_with_exposure(views, small), recipe)
    small = views.exposed(small, views.exposures(small))
    own = views.own_backgrounds(small)
    strength = views.strength(small, own)
    small -= own[:, :, None, None]

    rims = strength[:, views.rim]
    clutter = float(np.median(np.quantile(rims, recipe.clutter_quantile, axis=1)))
    emptiness = float(np.clip(2 - clutter / recipe.empty_below, 0, 1))
    emptiness = {"auto": emptiness, "object": 1.0, "frame": 0.0}[framing]
    views = TwoViews(replace(views.levels, clutter=clutter, emptiness=emptiness), recipe)
    singleness, centredness = _singleness_and_centredness(views, strength)
    if framing == "object":
        singleness = 1.0
    is_scattered = singleness == 0 and centredness == 0
    is_texture = emptiness < 1 and _are_full_frames(images)
    pixels = np.moveaxis(small, 1, 3).reshape(-1, channels)
    mixing = _leading_axes(pixels, recipe.most_channels) if channels > recipe.most_channels else None
    return replace(
        views.levels,
        drift_filter=_rows(_wiener_filter(own, recipe.usual_drift**2 * np.eye(channels))),
        singleness=singleness,
        centredness=centredness,
        independent_channels=_effective_number(pixels),
        full_frame=levels.full_frame or is_scattered or is_texture,
        mixing=mixing,
        outline_mix=_leading_axes(pixels @ np.transpose(mixing) if mixing else pixels, 1),
    )


def _with_contrast(views: TwoViews, images: np.ndarray, polarity: str) -> Statistics:
    """Add each channel's background, contrast and polarity, and the noise."""
    recipe = views.recipe
    small = views.shrunk(images, np.ones(images.shape[:3], np.float32))
    background = np.median(small[:, :, views.rim], axis=(0, 2))
    small -= background[:, None, None]
    small -= views.own_backgrounds(small)[:, :, None, None]
    peaks = np.abs(small).max(axis=(2, 3))
    noise = _noise_of(images)
    contrast = np.maximum(np.quantile(peaks, recipe.contrast_quantile, axis=0), noise)
    # Beside a clear channel, one of mere noise stays faint.
    if np.any(contrast > recipe.clear_signal * noise):
        contrast = np.maximum(contrast, recipe.clear_signal * noise)
    # Smoothing leaves rounding errors in a flat channel, which must not pass for contrast.
    least = 1e-5 * np.abs(background)
    contrast = np.where(contrast > least, contrast, peaks.max(axis=0))
    contrast = np.where(contrast > least, contrast, np.abs(background) + 1)

    if polarity == "auto":  # each image has one vote, or a hot pixel could win
        cubes = (small[:, :, views.distance < 0.4] / contrast[:, None]) ** 3
        lean = np.mean(cubes.sum(axis=2) / (np.abs(cubes).sum(axis=2) + 1e-12), axis=0)
    else:
        lean = np.full(len(contrast), 1 if polarity == "bright" else -1)
    relative_noise = float(np.sqrt(np.mean((noise / contrast) ** 2)))
    blur = relative_noise / recipe.tolerable_noise / (2 * math.sqrt(math.pi))
    return replace(
        views.levels,
        background=tuple(background.tolist()),
        gain=tuple((np.where(lean < 0, -1, 1) / contrast).tolist()),
        opposite=tuple(np.clip(1 - np.abs(lean) / recipe.clear_polarity, 0, 1).tolist()),
        noise=relative_noise / math.sqrt(len(contrast)),
        blur=max(min(blur, recipe.most_blur * views.levels.side), recipe.least_blur),
    )


def _with_exposure(views: TwoViews, small: np.ndarray) -> Statistics:
    """Add how each channel's exposure is read: from whichever of its bright quantiles varies least."""
    recipe = views.recipe
    candidates = np.array(recipe.light_quantiles)
    channels = np.arange(small.shape[1])
    light = np.stack([views.quantiles(small, [share] * len(channels)) for share in candidates], axis=1)
    usual = np.median(light, axis=0)
    changes = log_ratio(light, usual)
    spreads = np.subtract(*np.quantile(changes, [0.9, 0.1], axis=0))
    # A dark background is steady too, but it shows the camera's offset and not the light.
    is_lit = usual >= recipe.least_light * usual.max(axis=0)
    best = np.argmin(np.where(is_lit, spreads, np.inf), axis=0)
    accidents = recipe.usual_exposure**2 + recipe.usual_balance**2 * np.eye(len(channels))
    return replace(
        views.levels,
        light_quantiles=tuple(candidates[best].tolist()),
        light_levels=tuple(usual[best, channels].tolist()),
        exposure_filter=_rows(_wiener_filter(changes[:, best, channels], accidents)),
    )


def _wiener_filter(changes: np.ndarray, accidents: np.ndarray) -> np.ndarray:
    """The matrix that gives the part of a change which is best taken for an accident.

    ``changes`` are the training images' own, and ``accidents`` is a covariance. Nearly all of a change is an
    accident where the images have one level, as in transmitted light, and little of it in fluorescence.
    """
    ordinary = np.clip(changes, *np.quantile(changes, [0.05, 0.95], axis=0))  # junk must not count
    return np.linalg.solve(accidents + np.atleast_2d(np.cov(ordinary.T)), accidents)


def _singleness_and_centredness(views: TwoViews, strength: np.ndarray) -> tuple[float, float]:
    recipe = views.recipe
    mass, stray = views.mass_and_strays(strength)
    stray_share = np.mean(np.sum(mass * stray, axis=(1, 2)) / (np.sum(mass, axis=(1, 2)) + 1e-9))
    centroids = centroid_and_radius(mass * (1 - stray), views.distance < 0.5)[:, :2]
    offsets = np.linalg.norm((centroids + 0.5) / recipe.locating_side - 0.5, axis=1)
    singleness = np.interp(stray_share, recipe.stray_shares, [1, 0])
    centredness = np.interp(np.quantile(offsets, 0.75), recipe.centred_offsets, [1, 0])
    return float(singleness), float(centredness)


def _effective_number(pixels: np.ndarray) -> float:
    """The participation ratio of the channels' correlations. A channel of faint noise counts for little."""
    covariance = np.atleast_2d(np.cov(pixels.T))
    variances = np.diag(covariance)
    if not variances.any():
        return 1.0
    deviations = np.sqrt(variances + 0.1 * variances.max())
    correlations = covariance / np.outer(deviations, deviations)
    return float(np.trace(correlations) ** 2 / np.sum(correlations**2))


def _noise_of(images: np.ndarray) -> np.ndarray:
    """Each channel's noise deviation, from differences between nearby pixels on the border."""
    edges = np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]])
    # Two pixels apart, because resizing makes direct neighbours' noise alike.
    return np.median(np.abs(edges[:, 2:] - edges[:, :-2]), axis=(0, 1)) / (0.6745 * math.sqrt(2))


def _leading_axes(pixels: np.ndarray, count: int) -> tuple[tuple[float, ...], ...]:
    """The leading principal axes of the channels, scaled so that the first keeps a contrast of about 1."""
    axes = np.linalg.eigh(pixels.T @ pixels)[1][:, ::-1][:, :count].T
    signs = np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    return _rows(signs * axes / np.abs(axes[0]).sum())


def _rows(matrix: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


def _are_full_frames(images: np.ndarray) -> bool:
    few = images[:: 1 + len(images) // (_FRAMED + 1)]
    return outlining.framing(few, np.median(border(few), axis=1)) == "frame"


def objects_in_fields(images: np.ndarray, scale: float) -> int:
    """The usual number of blobs, if ``images`` are large and show many on an empty background, or else 0."""
    side = images.shape[1]
    if side * scale < _FIELD_SIDE:
        return 0
    counts = []
    for image in ndimage.gaussian_filter(images[:20].mean(axis=3), side / 200 + 0.5, axes=(1, 2)):
        difference = np.abs(image - np.median(image))
        present = difference > 0.25 * np.quantile(difference, 0.99)
        areas = np.bincount(ndimage.label(present)[0].ravel())[1:]
        scattered = len(areas) and present.mean() < 0.5 and areas.max() < 0.35 * areas.sum()
        counts.append(np.count_nonzero(areas > 0.1 * np.quantile(areas, 0.9)) if scattered else 0)
    usual = round(float(np.median(np.array(counts))))
    return usual if usual >= _FIELD_OBJECTS else 0
