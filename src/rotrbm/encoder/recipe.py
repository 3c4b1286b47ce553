"""The recipe: every constant that shapes the encoder's features.

A model file keeps the recipe that it was fitted with, whole, so no default here or in ``branches/`` reaches a
saved model. Other values, or another list of branches, get the next number and need no other change.
"""

from dataclasses import dataclass, replace
from typing import Self

from .branches import Branch, Measurements, Patch, Shape


@dataclass(frozen=True)
class Recipe:
    """One set of values serves every data set.

    The frame view shows an image as it is, and the object view takes out position, size and contrast.
    Intensities are in units of the set's contrast, and a distance from the middle is a share of the side.
    """

    version: int = 4
    reflections: bool = False
    #: The one named "shape" gives the angles, and must see the object view.
    branches: tuple[Branch, ...] = (
        Patch(prefix="frame_", view="frame", weight=0.75, n_features=100, whitening=0.2, tolerance=1.5,
              scales=((1.3, 26, 1), (2.8, 16, 6))),
        Shape(prefix="frame_", view="frame", weight=0.4, n_features=200, whitening=0.4, tolerance=0.4,
              n_units=400, n_rotations=16, edges=((0.7, 0.7),)),
        Shape(weight=0.8, n_features=300, whitening=0.4, tolerance=0.4,
              n_units=600, n_rotations=16, edges=((0.7, 0.7),)),
        Measurements(view="frame", weight=0.08, n_features=64, whitening=0.1, tolerance=10.0),
    )  # fmt: skip
    #: What the measurements leave of the vector is divided by the other branches' weights, each times a power
    #: of how alike some images and their nearest neighbours are in that branch.
    likeness_power: float = 8
    least_likeness: float = 0.35
    likeness_images: int = 1_500

    # The views' sides.
    object_side: int = 40
    #: That of the frame view's outline and measurements, and of the object view under ``small_below``.
    small_side: int = 32
    small_below: int = 40
    #: Images over the second of ``frame_sides`` are shrunk to ``frame_side``. In smaller ones the scales of
    #: patches follow the side, down to the first.
    frame_side: int = 96
    frame_sides: tuple[int, ...] = (80, 128)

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

    @property
    def shape(self) -> Shape:
        """The branch that gives the angles."""
        return next(one for one in self.branches if isinstance(one, Shape) and not one.prefix)

    def without_measurements(self) -> Self:
        return replace(self, branches=tuple(one for one in self.branches if one.kind != Measurements.kind))

    def sized(self, side: int, n_images: int, most: int | None) -> Self:
        """For ``n_images`` of ``side`` pixels, and at ``most`` so many features."""
        object_side = self.small_side if side < self.small_below else self.object_side
        smallest, largest = self.frame_sides
        frame_side = side if side <= largest else self.frame_side
        counts = self._feature_counts(n_images, most)
        branches = []
        for branch in self.branches:
            branch = replace(branch, reflections=self.reflections, n_features=counts[branch.name])
            if branch.view == "object":
                branches.append(branch.sized(object_side, 1, n_images))
            elif branch.reads == "detail":
                branches.append(
                    branch.sized(frame_side, max(frame_side, smallest) / self.frame_side, n_images)
                )
            else:
                branches.append(branch.sized(self.small_side, 1, n_images))
        recipe = replace(self, object_side=object_side, frame_side=frame_side, branches=tuple(branches))
        return replace(recipe, locating_side=min(self.locating_side, side))

    def _feature_counts(self, n_images: int, most: int | None) -> dict[str, int]:
        # Never so few features that, at unit length, different images of a tiny set would coincide.
        room = max(n_images // 2, min(n_images - 1, 16))
        counts = {}
        for branch in self.branches:
            if most is None:
                limit = room if branch.normalises else branch.n_features
            else:
                limit = most // len(self.branches)
                if isinstance(branch, Measurements):  # one channel has no more than these
                    limit = min(limit, 4 + len(branch.quantiles))
            counts[branch.name] = min(branch.n_features, limit)
        if most is not None:
            counts["shape"] += most - sum(counts.values())
        return counts
