"""The numbered recipes: every constant that shapes the encoder's features.

A model file keeps the recipe that it was fitted with. A released recipe never changes; a better one gets
the next number.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

from .prepare.scene import Scene


@dataclass(frozen=True)
class Recipe:
    """Version 1, which is no longer fitted. Later versions keep its shape branch and its angles."""

    version: int = 1
    branches: tuple[str, ...] = ("shape", "texture")
    reflections: bool = False

    # The preparation.
    #: The window reaches this many radii of gyration from the centroid. A rod ends at 1.73.
    reach: float = 2.0
    #: Detail finer than this, in input pixels, belongs to the pixel grid and does not turn with the object.
    least_blur: float = 0.6
    #: Intensities are raised to this power, so that faint parts of an object count.
    compression: float = 0.7
    most_channels: int = 6
    clear_signal: float = 8  # deviations of the noise
    tolerable_noise: float = 0.08  # of the contrast
    # A set that is already centred and of one size is left so: where an object sits and how large it is
    # then carry information. Both limits are on the central 80 to 90% of the images.
    centred_within: float = 0.05  # of the side
    same_size_within: float = 1.4

    # The shape branch's first layer.
    shape_side: int = 32
    n_directions: int = 16
    edge_scales: tuple[float, ...] = (0.6,)
    #: For each edge scale, the power of the gradient's magnitude.
    edge_powers: tuple[float, ...] = (0.8,)
    ridge_scale: float = 1.0
    ridge_weight: float = 1.0
    intensity_weight: float = 0.3
    ring_radii: tuple[float, ...] = (0.12, 0.36, 0.6, 0.84)
    window: float = 0.15
    #: Added to every pooled response, as a share of their mean, so that faint ripples do not count.
    shape_floor: float = 0.05

    # Its orbit-pooled layer.
    n_harmonics: int = 150
    highest_frequency: int = 10
    harmonic_whitening: float = 0.3
    n_rotations: int = 24
    n_units: int = 2_000
    temperature: float = 0.6
    kmeans_rounds: int = 2
    n_shape_features: int = 500
    shape_whitening: float = 0.4

    # The texture branch.
    texture_side: int = 64
    texture_rings: int = 4
    texture_power: float = 0.3
    texture_floor: float = 1e-3
    texture_scale: float = 0.7
    second_scale: float = 0.7
    levels: tuple[float, ...] = (0.03, 0.1, 0.25, 0.45, 0.65, 0.85)
    n_texture_features: int = 100
    texture_whitening: float = 0.4
    #: The texture branch's share of a feature vector's squared length.
    texture_share: float = 0.4

    #: A direction of the features is halved if turning images moves it by this share of its variance.
    resampling_tolerance: float = 0.2

    # Angles.
    pose_steps: int = 72
    n_templates: int = 24
    pose_temperature: float = 0.05
    rival_degrees: float = 40  # a peak this far from the best one is another answer, not the same one
    clear_margin: float = 0.1  # the lead, in cosine similarity, that gives a confidence of 1 − 1/e
    symmetric_above: float = 0.75


@dataclass(frozen=True)
class PatchRecipe(Recipe):
    """Version 2: a preparation that ignores clutter, and patches and measurements in place of texture."""

    version: int = 2
    branches: tuple[str, ...] = ("shape", "patch", "measurements")

    # The preparation. Lengths are shares of the image's side.
    #: Without an empty rim, the middle must differ from the rim this many times as much as the rim varies.
    object_above: float = 2.2
    #: Objects are crowded if even the flattest part of their surround varies by this share of the contrast.
    crowded_above: float = 0.012
    heavy_noise: float = 0.6  # of the contrast: no threshold would find an object's extent
    centred_within: float = 0.08
    kept_sizes_within: float = 2.5
    crowded_reach: float = 0.45
    search_radius: float = 0.2
    #: A separate part is dropped if it reaches this far out, or lies ``stray_radii`` from the main one.
    stray_beyond: float = 0.48
    core_level: float = 0.1  # of the peak
    stray_radii: float = 3.0
    ink_tolerance: float = 0.08  # of the way from black or white to the background
    ink_clearance: float = 0.06
    ink_halo: float = 0.025
    #: An exposure further off than this factor is no accident, and is left to show.
    most_exposure: float = 2.5
    #: What copies of transmitted-light images are put through, so that the features learn to ignore it.
    jpeg_qualities: tuple[int, ...] = (35, 45, 55, 65, 75)
    overexposure: float = 1.2
    outline_planes: int = 1

    # The patch branch.
    patch_side: int = 96
    #: The most for objects that are scaled to one size, whose finest detail is then not comparable.
    rescaled_width: float = 64
    brightest_detail: float = 5.0  # of the contrast, so that a hot pixel does not outweigh a whole image
    patch_scales: tuple[float, ...] = (1.0, 2.0, 4.0)  # the Gaussian windows' σ, in pixels
    patch_grids: tuple[int, ...] = (40, 32, 20)  # positions along a side
    patch_order: int = 4
    fade: float = 0.1
    colour_whitening: float = 0.25
    contrast_power: float = 0.5
    contrast_floor: float = 0.1  # of the mean contrast
    mean_weight: float = 0.65
    n_visible: int = 32
    visible_whitening: float = 0.35
    patch_temperature: float = 0.9
    n_patch_units: int = 32
    n_patches: int = 20_000
    patch_epochs: int = 5
    patch_learning_rate: float = 0.3
    patch_rings: tuple[float, ...] = (0.15, 0.8)
    ring_width: float = 0.275
    pooling_power: float = 0.45
    usual_spread: float = 0.5  # of patches about a unit's mean, beside the unit's variance of 1
    most_patch_images: int = 2_000
    n_patch_features: int = 200
    patch_whitening: float = 0.25
    #: As ``resampling_tolerance``, but higher, because resampling changes fine texture, which is a signal.
    patch_tolerance: float = 0.4

    # The measurement branch.
    measurement_side: int = 32
    quantiles: tuple[float, ...] = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.995)
    n_measurement_features: int = 64
    measurement_whitening: float = 0.1
    #: Channels are separate dyes unless their first principal component has this share of the variance.
    one_stain_above: float = 0.85

    #: Each branch's share of a typical feature vector's squared length, which ``for_scene`` sets.
    shares: tuple[float, ...] = ()

    def for_scene(self, scene: Scene, measurements: bool) -> Self:
        """Weigh the branches, and set the patch branch's output, by what the images can tell."""
        shape, measured, recipe = 0.45, 0.1, self
        if scene.crowded or (scene.full_frame and not scene.one_sided):  # no outline, so texture leads
            shape, recipe = 0.12, replace(self, n_patch_features=80, patch_whitening=0.1, patch_tolerance=2.0)
            if scene.full_frame:  # nor is the middle unlike the rest
                recipe = replace(recipe, patch_rings=(0.4,), ring_width=0.9)
        elif scene.full_frame:  # a map of faults
            shape = 0.6
        elif scene.n_planes == 1 and (scene.solid or scene.side < 40):  # silhouettes and tiny objects
            shape, measured, recipe = 0.85, 0.03, replace(self, patch_tolerance=self.resampling_tolerance)
        if scene.distinct_channels and not all(scene.transmitted):  # the dyes' amounts are often the point
            measured = 0.45
        if scene.luma and all(scene.transmitted) and not scene.full_frame:  # JPEG and glare must be damped
            recipe = replace(recipe, patch_tolerance=self.resampling_tolerance)
        shares = (shape, 1 - shape, measured)[: 3 if measurements else 2]
        return replace(
            recipe, branches=self.branches[: len(shares)], shares=tuple(x / sum(shares) for x in shares)
        )

    def sized(self, width: float, n_planes: int, n_images: int, most: int | None) -> Self:
        """For ``n_images`` whose windows span about ``width`` input pixels, and ``most`` features."""
        # Never so few features that, at unit length, different images of a tiny set would coincide.
        room = max(n_images // 2, min(n_images - 1, 16))
        counts = min(700, room), min(self.n_patch_features, room), self.n_measurement_features
        if most is not None:
            measured = min(most // 8, 2 + n_planes * (2 + len(self.quantiles)))
            measured = measured if "measurements" in self.branches else 0
            patch = min(self.n_patch_features, (most - measured) // 2)
            counts = most - measured - patch, patch, measured
        side = min(self.patch_side, max(32, 16 * math.ceil(width / 16 - 0.2)))
        fine = replace(self, shape_side=48, edge_scales=(0.7, 2.0), edge_powers=(0.6, 1.2))
        return replace(
            self if width < 40 else fine,
            n_units=min(self.n_units, n_images),
            n_shape_features=counts[0],
            n_patch_features=counts[1],
            n_measurement_features=counts[2],
            patch_side=side,
            patch_grids=tuple(min(grid, side >> scale) for scale, grid in enumerate(self.patch_grids)),
            measurement_side=side // max(1, side // self.measurement_side),
        )


RECIPES: dict[int, type[Recipe]] = {1: Recipe, 2: PatchRecipe}
