"""The encoder's design constants. A model file keeps the ones that it was fitted with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Each value was chosen on validation data, for all data sets at once."""

    reflections: bool = False

    # The shape branch's first layer.
    shape_side: int = 32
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
    n_texture_features: int = 100
    texture_whitening: float = 0.4
    #: The texture branch's share of a feature vector's squared length.
    texture_share: float = 0.4

    #: A direction of the features is halved if turning images moves it by this share of its variance.
    resampling_tolerance: float = 0.2
