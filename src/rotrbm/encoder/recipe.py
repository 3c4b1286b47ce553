"""The recipe: every constant that shapes the encoder's features.

A model file keeps the recipe that it was fitted with. A released recipe never changes. A better one gets the
next number, and what only the earlier one needs moves to ``saved/``.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

_COARSE_SHAPE: dict[str, Any] = {"shape_side": 32, "edge_scales": (0.6,), "edge_powers": (0.8,)}


@dataclass(frozen=True)
class Recipe:
    """Version 3. One set of values serves every data set.

    Names that start with ``frame_`` are of the frame view, which shows an image as it is. The other branches
    see the object view, in which position, size and contrast are taken out. Intensities are in units of the
    set's contrast, and a distance from the middle is a share of the image's side.
    """

    version: int = 3
    reflections: bool = False
    branches: tuple[str, ...] = ("frame_patch", "frame_shape", "patch", "shape", "measurements")
    #: The measurements' share of a typical feature vector's squared length is this, times a power of the
    #: number of independent channels. The colours of one stain say little more than grey, but dyes do.
    measurement_share: float = 0.08
    channel_power: float = 1.5
    most_measurement_share: float = 0.4
    #: The other branches divide the rest by these weights, each times a power of how alike images and their
    #: nearest neighbours are in that branch.
    branch_weights: tuple[float, ...] = (0.8, 0.3, 0.15, 0.8)
    likeness_power: float = 3
    least_likeness: float = 0.35

    # Levels and noise.
    most_channels: int = 6
    #: Levels and objects are found in a small copy of each image, blurred by this many of its pixels.
    locating_side: int = 48
    locating_blur: float = 0.8
    #: The background is looked for between this distance and the inscribed circle.
    rim_from: float = 0.42
    #: An image has the set's background for as long as that lies between these quantiles of its rim.
    rim_quantiles: tuple[float, ...] = (0.15, 0.85)
    contrast_quantile: float = 0.75  # of the images' peaks
    clear_signal: float = 8  # deviations of the noise
    tolerable_noise: float = 0.08
    #: Detail finer than this, in input pixels, belongs to the pixel grid and does not turn with the object.
    least_blur: float = 0.6
    most_blur: float = 0.05
    brightest_detail: float = 5.0  # so that a hot pixel does not outweigh a whole image
    #: Intensities are raised to this power, so that faint parts count. It is linear below the knee.
    compression: float = 0.7
    knee: float = 0.05

    # Exposure, and drift of the background.
    #: Exposure is read from one of these quantiles, which must reach this share of the highest one's level.
    light_quantiles: tuple[float, ...] = (0.98, 0.9, 0.75, 0.5)
    least_light: float = 0.6
    saturated_above: float = 0.99  # of white
    #: The sizes of ordinary accidents: in the logarithm of the exposure of all channels together, in that of
    #: each by itself, and in the background.
    usual_exposure: float = 0.1
    usual_balance: float = 0.07
    usual_drift: float = 0.01
    #: A greater change than these is no accident, and the rest of it is left to show.
    most_exposure: float = 1.5
    most_drift: float = 0.3

    # Finding the object.
    #: Contrast of the rarer sign counts less, the more the images lean one way, and not at all beyond this.
    clear_polarity: float = 0.67
    #: The set's clutter is this quantile of a typical rim. Only what stands out from it counts as the object.
    clutter_quantile: float = 0.75
    clutter_factor: float = 2.0
    noise_factor: float = 3.0
    highest_floor: float = 0.5  # of the peak
    faintest_level: float = 0.03  # of the peak
    #: The peak is looked for this near the middle, so that a bright neighbour does not drown a faint object.
    peak_within: float = 0.35
    #: Up to this much clutter the background counts as empty, and from twice as much it does not.
    empty_below: float = 0.04
    #: The window reaches this many radii of gyration from the centroid. A rod ends at 1.73.
    reach: float = 2.0
    object_contrast: float = 0.3  # the root mean square of each of the object view's planes
    faintest_plane: float = 0.05  # of the planes' mean square: a fainter one is not brought up in full

    # Stray parts, which lie apart from the main one, and reach far out or lie many of its radii away.
    search_radius: float = 0.2
    core_level: float = 0.1  # of the peak
    stray_beyond: float = 0.48
    stray_radii: float = 3.0
    #: Strays are dropped if on average they hold under the first share of the mass, and kept over the second.
    stray_shares: tuple[float, ...] = (0.2, 0.3)
    #: A set is centred if three in four main parts lie within the first distance, and is not from the second.
    centred_offsets: tuple[float, ...] = (0.05, 0.1)

    # Marks: bars in pure black or white, and black areas at the edge.
    ink_tolerance: float = 0.08  # of the way from black or white to the background
    ink_clearance: float = 0.06
    ink_halo: float = 0.025
    shortest_mark: float = 0.1
    bar_elongation: float = 3
    bar_fill: float = 0.85
    bar_surroundings: float = 0.35
    #: No marks are looked for in a set whose typical image has this share of ink within 0.3 of the middle.
    solid_above: float = 0.03

    # The shape branches' first layer.
    shape_side: int = 48
    n_directions: int = 16
    edge_scales: tuple[float, ...] = (0.7, 2.0)
    #: For each edge scale, the power of the gradient's magnitude.
    edge_powers: tuple[float, ...] = (0.6, 1.2)
    ridge_scale: float = 1.0
    ridge_weight: float = 1.0
    intensity_weight: float = 0.3
    ring_radii: tuple[float, ...] = (0.12, 0.36, 0.6, 0.84)
    window: float = 0.15
    #: Added to every pooled response, as a share of their mean, so that faint ripples do not count.
    shape_floor: float = 0.05

    # Their orbit-pooled layer.
    n_harmonics: int = 150
    highest_frequency: int = 10
    harmonic_whitening: float = 0.3
    n_rotations: int = 24
    n_units: int = 2_000
    frame_units: int = 1_000
    temperature: float = 0.6
    kmeans_rounds: int = 2

    # The patch branches. For each scale: the window's σ in pixels, the positions along a side, and how many
    # of the channels' principal components it sees. Cameras and JPEG keep no colour at the finest scale.
    patch_side: int = 48
    patch_scales: tuple[float, ...] = (1.2, 2.5)
    patch_grids: tuple[int, ...] = (26, 16)
    patch_planes: tuple[int, ...] = (1, 6)
    frame_side: int = 96
    frame_scales: tuple[float, ...] = (1.2, 2.0, 4.0)
    frame_grids: tuple[int, ...] = (40, 24, 16)
    frame_planes: tuple[int, ...] = (1, 6, 6)
    #: Larger images are shrunk to ``frame_side``, and the scales of smaller ones follow their side.
    frame_sides: tuple[int, ...] = (80, 128)
    patch_order: int = 4
    fade: float = 0.1
    colour_whitening: float = 0.25
    contrast_power: float = 0.8
    contrast_floor: float = 0.1  # of the mean contrast
    mean_weight: float = 0.9
    n_visible: int = 12
    visible_whitening: float = 0.35
    patch_temperature: float = 1.0
    n_patch_units: int = 32
    n_patches: int = 12_000
    patch_epochs: int = 10
    patch_learning_rate: float = 0.3
    patch_rings: tuple[float, ...] = (0.1, 0.45, 0.85)
    ring_width: float = 0.22
    pooling_power: float = 0.3
    usual_spread: float = 0.5  # of patches about a unit's mean, beside the unit's variance of 1
    most_patch_images: int = 1_500

    # The measurement branch.
    measurement_side: int = 32
    quantiles: tuple[float, ...] = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.995)

    # Each branch's output layer: its number of features, the power of their whitening, and its tolerance.
    # A direction of the features is halved if disturbances move it by the tolerance times its variance.
    n_features: tuple[int, ...] = (100, 300, 80, 500, 64)
    whitenings: tuple[float, ...] = (0.1, 0.4, 0.15, 0.4, 0.1)
    tolerances: tuple[float, ...] = (1.5, 0.4, 0.5, 0.4, 10.0)

    # Disturbed copies. The deviations are of logarithms, at a strength of 1, which is another laboratory.
    n_copies: int = 600
    copy_strength: float = 0.45
    copy_chance: float = 0.5
    zoom_deviation: float = 0.12
    exposure_deviation: float = 0.22
    balance_deviation: float = 0.08
    stain_deviation: float = 0.25
    stain_mixing: float = 0.1
    most_defocus: float = 0.016  # of the side
    most_noise: float = 0.1  # of the image's deviation
    jpeg_qualities: tuple[int, ...] = (40, 90)

    # Angles.
    pose_steps: int = 72
    n_templates: int = 24
    pose_temperature: float = 0.05
    rival_degrees: float = 40  # a peak this far from the best one is another answer, not the same one
    clear_margin: float = 0.1  # the lead, in cosine similarity, that gives a confidence of 1 − 1/e
    symmetric_above: float = 0.75

    def without_measurements(self) -> Self:
        return replace(self, branches=self.branches[:-1])

    def sized(self, side: int, n_images: int, most: int | None) -> Self:
        """For ``n_images`` of ``side`` pixels, and at ``most`` so many features."""
        recipe = replace(self, patch_side=32, **_COARSE_SHAPE) if side < 40 else self
        smallest, largest = self.frame_sides
        frame_side = side if side <= largest else self.frame_side
        stretch = max(frame_side, smallest) / self.frame_side
        return replace(
            recipe,
            locating_side=min(self.locating_side, side),
            frame_side=frame_side,
            frame_scales=tuple(stretch * sigma for sigma in self.frame_scales),
            n_units=min(self.n_units, n_images),
            frame_units=min(self.frame_units, n_images),
            n_features=self._feature_counts(n_images, most),
        )

    def of_frame(self) -> Self:
        """The recipe as the frame view's branches read it."""
        return replace(
            self,
            n_units=self.frame_units,
            patch_side=self.frame_side,
            patch_scales=self.frame_scales,
            patch_grids=self.frame_grids,
            patch_planes=self.frame_planes,
            **_COARSE_SHAPE,
        )

    def _feature_counts(self, n_images: int, most: int | None) -> tuple[int, ...]:
        counts = dict(zip(self.branches, self.n_features, strict=False))
        if most is None:
            # Never so few features that, at unit length, different images of a tiny set would coincide.
            room = max(n_images // 2, min(n_images - 1, 16))
            return tuple(
                count if name == "measurements" else min(count, room) for name, count in counts.items()
            )
        for name in counts:
            counts[name] = min(counts[name], most // len(counts))
        if "measurements" in counts:  # one channel has no more than these
            counts["measurements"] = min(counts["measurements"], 4 + len(self.quantiles))
        counts["shape"] += most - sum(counts.values())
        return tuple(counts.values())
