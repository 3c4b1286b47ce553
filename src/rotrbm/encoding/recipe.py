"""The numbered recipes: every constant that shapes the encoder's features.

A model file keeps the recipe that it was fitted with. A released recipe never changes; a better one gets
the next number.
"""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Recipe:
    """Version 1. Each value was chosen on validation data, for all data sets at once."""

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

    def sized(self, width: float, n_planes: int, full_frame: bool, n_images: int, most: int | None) -> Self:
        """For ``n_images`` whose windows span about ``width`` input pixels, and ``most`` features."""
        coarse = width < 40
        n_texture = max(1, min((40 if coarse else 100) + 10 * (n_planes - 1), n_images // 4))
        n_texture = n_texture if most is None else min(150, most // 5)
        return replace(
            self,
            shape_side=32 if coarse else 48,
            edge_scales=(0.6,) if coarse else (0.7, 2.0),
            edge_powers=(0.8,) if coarse else (0.6, 1.2),
            n_units=min(self.n_units, n_images),
            n_shape_features=max(1, min(700, n_images // 2)) if most is None else most - n_texture,
            texture_side=32 if coarse else 48 if width < 56 else 64,
            texture_scale=1.0 if coarse else 0.7,
            n_texture_features=n_texture,
            # A small object has little texture beyond its shape; a full frame is mostly texture.
            texture_share=(0.5 if full_frame else 0.05 if coarse else 0.25) * (n_texture > 0),
        )


RECIPES: dict[int, type[Recipe]] = {1: Recipe}
