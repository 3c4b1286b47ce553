"""Deciding, from a sample of the training images, what they show and so how to prepare them."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...geometry.frame import centred_grid, disc
from ..filters import gaussian_derivatives, smooth
from ..recipe import PatchRecipe
from .locating import brightest_levels, locate, locating_blur, pure_pixels, ramps, rim, surround
from .scene import Scene

# A decision is called close if its measure is within this factor of the limit.
_CLOSE = 1.1
_FIELD_SIDE, _FIELD_OBJECTS = 200, 8


class Survey:
    """One sample of images, (n, side, side, channels). ``doubts`` gathers what the user should be told."""

    def __init__(self, images: np.ndarray, scales: np.ndarray | None, recipe: PatchRecipe) -> None:
        self._images, self._scales, self._recipe = images, scales, recipe
        self._side, self._noise = images.shape[1], noise_of(images)
        self._distance = np.abs(centred_grid(self._side)) / self._side
        self.doubts: list[str] = []

    def decide(
        self, *, framing: str, polarity: str, centre: bool | str, rescale: bool | str, cut_out: bool
    ) -> tuple[Scene, float]:
        """Decide whatever is "auto". The width of a typical window, in input pixels, comes second.

        Objects that were ``cut_out`` by a mask are all on one scale, so their sizes are kept.
        """
        self._point_out_fields()
        levelled = self._without_slope()
        images = self._images if levelled is None else levelled
        levels = np.median(images.reshape(len(images), -1, images.shape[3])[:, surround(self._side)], axis=1)
        foreground = images - levels[:, None, None]
        if framing == "auto":
            asked = polarity != "auto" or any(not isinstance(v, str) and v for v in (centre, rescale))
            framing = "object" if asked or self._shows_object(foreground) else "frame"
        if framing == "frame":
            return self._full_frame(), self._side
        sign = self._polarity(foreground) if polarity == "auto" else (1 if polarity == "bright" else -1)
        unevenness = self._unevenness(foreground)
        crowded = unevenness > self._recipe.crowded_above
        if crowded:  # neighbours pull the median their way
            band = images.reshape(len(images), -1, images.shape[3])[:, surround(self._side)]
            levels = sign * np.quantile(sign * band, 0.15, axis=1)
            foreground = images - levels[:, None, None]
        usual = np.median(levels, axis=0)
        scene = self._scene(foreground, usual, sign * np.ones(len(usual)), full_frame=False)
        # Bright field shows an object both ways, on a background that is brighter than its contrast.
        lit = (np.array(scene.gain) < 0) | (usual * np.abs(scene.gain) > 3)
        transmitted = tuple((lit & (usual > 0) & (images.min() >= -0.05 * usual.max())).tolist())
        scene = replace(
            scene,
            transmitted=transmitted,
            crowded=crowded or scene.noise > self._recipe.heavy_noise,
            sloped=levelled is not None,
        )
        return self._placed(
            replace(scene, solid=self._is_solid(scene)),
            centre,
            False if cut_out and rescale == "auto" else rescale,
        )

    def _scene(self, foreground: np.ndarray, usual: np.ndarray, sign: np.ndarray, full_frame: bool) -> Scene:
        recipe, noise, channels = self._recipe, self._noise, len(usual)
        contrast = contrast_of(foreground, noise)
        if np.any(contrast > recipe.clear_signal * noise):  # a channel of mere noise is kept faint
            contrast = np.maximum(contrast, recipe.clear_signal * noise)
        gain = (sign / contrast).astype(np.float32)
        level = float(np.sqrt(np.mean((noise * gain) ** 2)))
        blur = min(level / recipe.tolerable_noise / (2 * math.sqrt(math.pi)), self._side / 20)
        low, high = float(self._images.min()), float(self._images.max())
        planes, mixing = foreground[:, ::2, ::2] * gain, None
        if channels > recipe.most_channels:
            mixing = mixing_of(planes, recipe.most_channels)
            planes = planes @ np.array(mixing, np.float32).T
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(planes.reshape(-1, planes.shape[3]).T)))
        return Scene(
            side=self._side,
            full_frame=full_frame,
            background=tuple(usual.tolist()),
            gain=tuple(gain.tolist()),
            transmitted=(False,) * channels,
            noise=level / math.sqrt(channels),
            blur=max(blur, recipe.least_blur),
            black=min(low, 0.0),
            white=max(high, 1.0) if low >= 0 else high,
            disc_only=full_frame,
            reach=self._side / 2,
            scale=None if self._scales is None else float(np.median(self._scales)),
            scales_vary=self._scales is not None
            and bool(np.ptp(np.percentile(np.log(self._scales), [5, 95])) > 0.1),
            distinct_channels=bool(variances[-1] < recipe.one_stain_above * variances.sum()),
            outline_mix=mixing_of(planes, recipe.outline_planes),
            mixing=mixing,
        )

    def _full_frame(self) -> Scene:
        usual = np.median(self._images[:, disc(self._side)], axis=(0, 1))
        foreground = self._images - usual
        middle = foreground[:, self._distance < 0.25]  # well clear of any outline
        lean = middle.sum(axis=(0, 1)) / (np.abs(middle).sum(axis=(0, 1)) + 1e-30)
        one_sided = len(usual) <= self._recipe.most_channels and bool(np.all(np.abs(lean) > 0.9))
        scene = self._scene(foreground, usual, np.where(one_sided & (lean < 0), -1, 1), full_frame=True)
        scene = replace(scene, one_sided=one_sided, solid=one_sided or self._is_solid(scene))
        # Stains absorb all three colours together, and leave the brightest pixels nearly white.
        brightest = np.median(brightest_levels(np.moveaxis(self._images, 3, 1)), axis=0)
        stained = len(usual) == 3 and self._images.min() >= 0 and brightest.min() > 0.5 * scene.white
        if one_sided or not stained or usual.mean() < 0.45 * brightest.mean():
            return scene
        return replace(scene, transmitted=(True,) * 3, brightest=tuple(brightest.tolist()))

    def _blurred(self, images: np.ndarray, sigma: float) -> np.ndarray:
        """As (n, channels, side, side)."""
        return smooth(np.moveaxis(images, 3, 1), gaussian_derivatives(self._side, sigma))

    def _without_slope(self) -> np.ndarray | None:
        """The images less a tilted plane, if in most of them that explains the variation of the surround."""
        band, position = surround(self._side), ramps(self._side)
        flat = self._images.reshape(len(self._images), -1, self._images.shape[3])
        tilt = np.linalg.pinv(position[:, band].T) @ flat[:, band]
        least = (1e-3 * np.ptp(flat)) ** 2  # or rounding could pass for a slope
        before, after = (
            x.var(axis=1).sum(axis=1) for x in (flat[:, band], flat[:, band] - position.T[band] @ tilt)
        )
        return (
            (flat - position.T @ tilt).reshape(self._images.shape)
            if np.mean(after + least < 0.3 * before) > 0.5
            else None
        )

    def _shows_object(self, foreground: np.ndarray) -> bool:
        """Whether the rim is mostly empty, or else the middle stands out from it, as among neighbours."""
        spread = contrast_of(foreground, self._noise)
        blurred = self._blurred(foreground / spread, self._side / 20)
        ring = blurred[:, :, (self._distance > 0.38) & (self._distance < 0.48)]
        level = np.median(ring, axis=2, keepdims=True)
        inner, outer = (
            np.mean((x - level) ** 2, axis=(1, 2)) for x in (blurred[:, :, self._distance < 0.28], ring)
        )
        ratio = float(np.median(inner / (outer + 1e-12))) / self._recipe.object_above
        if not fills_frame(foreground / spread, self._noise / spread):
            return True
        taken = "objects" if ratio > 1 else "full frames"
        self._doubt(
            ratio, f"the images show objects or fill their frames, and they were taken as {taken}", "framing"
        )
        return ratio > 1

    def _polarity(self, foreground: np.ndarray) -> np.ndarray:
        blurred = self._blurred(foreground, locating_blur(self._side))[:, :, self._distance < 0.4]
        cubes = (blurred * blurred * blurred).mean(axis=2)
        lean = cubes / (np.abs(blurred * blurred * blurred).mean(axis=2) + 1e-30)
        # One vote each, or a hot pixel could win.
        sign = np.where(np.sign(cubes).sum(axis=0) < 0, -1, 1)
        strength = np.abs(cubes).sum(axis=1)
        contrary = np.mean(np.all(lean * sign < -0.9, axis=1) & (strength > 0.2 * np.median(strength)))
        if contrary > 0.1:
            kind, other = ("bright", "dark") if sign[0] > 0 else ("dark", "bright")
            self.doubts.append(
                f"The set mixes polarities: about {contrary:.0%} of the objects are {other}, and the rest "
                f"{kind}. Invert one kind or fit them apart, or choose with polarity (--polarity)."
            )
        return sign

    def _unevenness(self, foreground: np.ndarray) -> float:
        """The range of a typical surround's flattest third, beyond its noise, over the contrast."""
        sigma, contrast = locating_blur(self._side), contrast_of(foreground, self._noise)
        band = self._blurred(foreground / contrast, sigma).mean(axis=1).reshape(len(foreground), -1)
        ordered = np.sort(band[:, surround(self._side)], axis=1)
        third = ordered.shape[1] // 3
        noise = float(np.mean(self._noise / contrast)) / (2 * math.sqrt(math.pi) * sigma)
        return float(np.median(np.min(ordered[:, third:] - ordered[:, :-third], axis=1))) - noise

    def _is_solid(self, scene: Scene) -> bool:
        black, white = pure_pixels(scene, self._recipe, self._images)
        return bool(np.mean((black | white)[:, self._distance < 0.3].mean(axis=1) > 0.03) > 0.5)

    def _placed(self, scene: Scene, centre: bool | str, rescale: bool | str) -> tuple[Scene, float]:
        recipe, side = self._recipe, self._side
        if scene.crowded and rescale is not True:
            reach = recipe.crowded_reach * side
            return replace(scene, centre=bool(centre), disc_only=True, reach=reach), 2 * reach
        scene = replace(scene, crowded=False)
        row, column, radius = locate(scene, recipe, self._images).place.T
        offsets = np.hypot(row - (side - 1) / 2, column - (side - 1) / 2)
        off_centre = np.percentile(offsets, 90) / (recipe.centred_within * side)
        typical = recipe.reach * float(np.median(radius))
        if self._scales is not None:
            radius = radius * self._scales / scene.scale
        small, large = np.percentile(radius, [10, 90])
        alike = off_centre < 1.25 and not scene.scales_vary  # cut out in one way, so that size is a signal
        if rescale == "auto":
            spread = large / small / (recipe.kept_sizes_within if alike else recipe.same_size_within)
            # Zooming in on the middle would cut off an object that is left elsewhere.
            rescale = bool(spread > 1 and (centre or off_centre <= 1))
            taken = "scaled to one size" if rescale else "kept"
            self._doubt(spread, f"the objects differ in size, and their sizes were {taken}", "rescale")
        slack = None
        if centre == "auto":
            centre = bool(rescale or off_centre > 1)
            slack = None if centre else max(float(np.percentile(offsets, 99)), 0.03 * side)
            if not rescale:
                taken = "centred" if centre else "left in place"
                self._doubt(off_centre, f"the objects are off centre, and they were {taken}", "centre")
        reach = max(recipe.reach * float(np.median(radius)), 1.8 * float(large))
        reach = min(reach if centre or rescale else math.inf, side / 2 + 0.5)
        return replace(
            scene,
            centre=bool(centre),
            slack=slack,
            rescale=bool(rescale),
            disc_only=bool(off_centre < 2 and not rescale),
            reach=reach,
        ), min(2 * typical, recipe.rescaled_width) if rescale else 2 * reach

    def _point_out_fields(self) -> None:
        """Large images of many separate blobs on an empty background are fields, not objects or textures."""
        if self._side * (1 if self._scales is None else np.median(self._scales)) < _FIELD_SIDE:
            return
        counts = []
        for image in self._blurred(self._images[:20], self._side / 200 + 0.5).mean(axis=1):
            difference = np.abs(image - np.median(image))
            present = difference > 0.25 * np.quantile(difference, 0.99)
            areas = np.bincount(ndimage.label(present)[0].ravel())[1:]
            scattered = len(areas) and present.mean() < 0.5 and areas.max() < 0.35 * areas.sum()
            counts.append(int(np.sum(areas > 0.1 * np.quantile(areas, 0.9))) if scattered else 0)
        if np.median(counts) >= _FIELD_OBJECTS:
            self.doubts.append(
                f"The images look like whole fields, with about {np.median(counts):.0f} objects in each, "
                "and each field is described as one image. To describe the objects, cut them out with "
                "masks (--masks) or points (--points)."
            )

    def _doubt(self, ratio: float, words: str, option: str) -> None:
        if 1 / _CLOSE < ratio < _CLOSE:
            self.doubts.append(f"It is a close call whether {words}. Settle it with {option} (--{option}).")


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
        sigma = 1.5 * locating_blur(foreground.shape[1])
        peaks = np.abs(ndimage.gaussian_filter(foreground, sigma, axes=(1, 2))).max(axis=(1, 2))
    contrast = np.maximum(np.percentile(peaks, 75, axis=0), noise)
    return np.where(contrast > 0, contrast, np.where(peaks.max(axis=0) > 0, peaks.max(axis=0), 1))


def fills_frame(foreground: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the images lack an object with background around it."""
    n, side = foreground.shape[:2]
    sigma = locating_blur(side)
    strength = np.abs(ndimage.gaussian_filter(foreground, sigma, axes=(1, 2))).mean(axis=3).reshape(n, -1)
    floor = 0.15 * strength.max(axis=1, keepdims=True) + 2.5 * noise.mean() / (2 * math.sqrt(math.pi) * sigma)
    present = strength > floor
    on_rim, in_disc = present[:, rim(side)].mean(axis=1), present[:, disc(side).ravel()].mean(axis=1)
    return bool(np.median(on_rim) > 0.5 or on_rim.mean() >= 0.65 * in_disc.mean())


def mixing_of(foreground: np.ndarray, count: int) -> tuple[tuple[float, ...], ...]:
    """The leading principal axes of the channels, scaled so that the first keeps a contrast of about 1."""
    pixels = foreground.reshape(-1, foreground.shape[3])
    axes = np.linalg.eigh(pixels.T @ pixels)[1][:, ::-1][:, :count].T
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1) / np.abs(axes[0]).sum()
    return tuple(map(tuple, axes.tolist()))
