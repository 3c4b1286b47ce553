"""The recommended model."""

import copy
import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, astuple, dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from .._checks import Seed, check_choice, check_count
from .._errors import InputError
from .._messages import option
from .._parallel import ordered_map
from ..backend import Array, Backend, Device, get_backend
from ..encoder import fitting
from ..encoder.branches import BRANCHES, Fitting
from ..encoder.network import Network, learned_arrays, recipe_from
from ..encoder.orbits import unit_length
from ..encoder.orientation import best_poses, common_template
from ..encoder.prepare.levels import measure_set, objects_in_fields
from ..encoder.prepare.prepared import Batch
from ..encoder.recipe import Recipe
from ..encoder.saved.flat import is_flat
from ..geometry import Pose
from ..images import ImageSet
from ._base import ImageEstimator, draw_seed, keeps_dask_lazy
from ._origin import note_fit
from ._pretrained import PretrainedEncoder, name_to_show
from ._schema import Optional, Tensor, validate
from .protocols import ImagesLike, ObjectEncoder

_SAMPLE_VALUES = 2**22
_LEAST_SIDE = 8
_OTHER_SCALE = 8
_ENOUGH_TO_JUDGE = 10
# A pretrained network's share of the squared length of the features, and the images that its mean is of.
_PRETRAINED_SHARE = 0.25
_PRETRAINED_SAMPLE = 128


@keeps_dask_lazy
@dataclass(eq=False, repr=False)
class InvariantEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ImageEstimator):
    """Compact features that stay the same when an image is turned by any angle.

    Each image is seen twice: as it is, and with its object's position, size and contrast taken out. In each
    view, an RBM on upright patches describes texture and colour, and an orbit-pooled RBM describes shape.
    Measurements of size and brightness are added. It takes any finite values and any number of channels, and
    needs no labels. Feature vectors have unit length.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most features to give. "auto" grows with the number of images, up to about 650.
    reflections : bool, default=False
        Also be invariant to mirroring.
    framing : {"auto", "object", "frame"}, default="auto"
        "object" says that whatever lies apart from an image's object is to be dropped. "frame" says that
        images are full of content, so that neither view moves or scales them.
    polarity : {"auto", "bright", "dark"}, default="auto"
        Whether objects are brighter or darker than their background.
    centre, rescale : bool or "auto", default="auto"
        Whether to move each object's centroid to the middle, and to bring all objects to one size. "auto"
        does so in one view and not in the other, True in both, and False in neither.
    measurements : bool, default=True
        Whether an object's size, in the file's pixels, and each channel's brightness are among the features.
    pretrained : str, path-like or PretrainedEncoder, default=None
        A vision model's hub name or folder. Its features are one more block, beyond ``n_components``.
    max_samples : int, default=3_000
        The layers are learned from a random sample of at most this many images.
    cd_epochs : int, default=0
        Epochs of contrastive divergence on the shape branches' RBMs, after k-means over orbits has set them.
    device : str or torch.device, default=None
        ``None`` computes with NumPy. Anything else, such as "cpu" or "cuda", computes with PyTorch.
    random_state : int, RandomState, Generator or None, default=None
        Fixes the sample and the start of the learning.
    verbose : bool, default=False
        Show progress on stderr.

    Attributes
    ----------
    preparation_ : dict
        The training images' levels, which preparing an image needs.
    recipe_ : dict
        The recipe's number, its constants, and each branch's settings.
    layers_ : dict of ndarray
        What was learned.
    pretrained_ : PretrainedEncoder
        The fitted one, if there is one.
    image_shape_ : tuple
        The shape of one training image.
    reading_ : dict
        How the training images were read, if they came from ``read_images`` or ``open_images``.
    seed_ : int
        The seed that was drawn from ``random_state``.

    References
    ----------
    K. Sohn and H. Lee, "Learning Invariant Representations with Local Transformations", ICML, 2012.

    J. Sánchez, F. Perronnin, T. Mensink and J. Verbeek, "Image Classification with the Fisher Vector: Theory
    and Practice", IJCV, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from rotrbm.datasets import load_digits_rot
    >>> images = load_digits_rot(copies=1).test.images[:200]
    >>> encoder = InvariantEncoder(random_state=0).fit(images)
    >>> turned = np.rot90(images, axes=(1, 2))
    >>> bool(np.allclose(encoder.transform(turned), encoder.transform(images), atol=1e-3))
    True
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    reflections: bool = False
    framing: str = "auto"
    polarity: str = "auto"
    centre: bool | str = "auto"
    rescale: bool | str = "auto"
    measurements: bool = True
    pretrained: str | os.PathLike[str] | PretrainedEncoder | None = None
    max_samples: int = 3_000
    cd_epochs: int = 0
    device: Device = None
    random_state: Seed = None
    verbose: bool = False

    _schema: ClassVar = {
        **ImageEstimator._schema,
        "preparation_": dict,
        "recipe_": dict,
        "layers_": dict,
        "intensity_spans_": list,
        "seed_": int,
        "pretrained_": Optional(PretrainedEncoder),
        "pretrained_block_": Optional({"mean": Tensor(("pretrained",)), "share": float}),
    }

    def fit(self, X: ImagesLike, y: object = None) -> Self:
        """Learn from images ``X``: (n, h, w), (n, h, w, channels) or (n, h*w). ``y`` is ignored."""
        self._fit(X)
        return self

    def transform(self, X: ImagesLike) -> np.ndarray:
        """The features, float32 (n, n_features). Of a Dask array they are a Dask array, not yet computed."""
        return self._encode(X)[0]

    def transform_with_pose(self, X: ImagesLike) -> tuple[np.ndarray, Pose]:
        """``transform`` and ``predict_pose``, for little more than the cost of the first."""
        features, codes = self._encode(X, with_codes=True)
        return features, self._poses(codes, self.layers_["templates"])

    def predict_pose(self, X: ImagesLike) -> Pose:
        """Each image's ``angle``, the ``confidence`` in it, and whether it is ``mirrored``.

        The confidence is near 0 if another angle fits as well, as for a disc, a rod or a star.
        """
        return self._poses(self._codes(X, "Finding angles"), self.layers_["templates"])

    def predict_angle(self, X: ImagesLike) -> np.ndarray:
        """How far each image is turned from the model's own upright.

        Any number of degrees in [0, 360), counter-clockwise as displayed.
        """
        return self.predict_pose(X).angle

    def match(self, X: ImagesLike, reference: ArrayLike) -> Pose:
        """The pose of each image of ``X`` relative to the single image ``reference``.

        Turning an image by minus its angle, then mirroring it if it is mirrored, lays it over the reference.
        """
        return self._poses(self._codes(X), self._codes(np.asarray(reference)[None]))

    def align(self, X: ImagesLike) -> np.ndarray:
        """The images turned to the model's own upright, as float32; non-square ones come back padded.

        Objects are moved to the middle first, so that none is turned out of frame, unless the model does not
        centre them or the images are full of content.
        """
        pose = self.predict_pose(X)
        images = self._rows(X)
        network = network_of(self)

        def upright(place: slice, chunk: np.ndarray) -> np.ndarray:
            if self.preparation_["centre"] and not self.preparation_["full_frame"]:
                batch = network.batch(chunk, None, Backend())
                chunk = network.preparer.windowed(network.arrays, batch, chunk.shape[1], rescale=False)
            return pose.undo(place, chunk)

        return images.as_given(images.map(upright), padded=True)

    def prepare(self, X: ImagesLike, size: int | None = None) -> np.ndarray:
        """The images centred and scaled as in the encoder's object view, in their own intensities.

        They are ``size`` pixels wide, by default as wide as the input.
        """
        images = self._rows(X)
        side = images.shape[1] if size is None else size
        check_count("size", side)
        (windows,) = self._through(
            images, lambda net, batch: [net.preparer.windowed(net.arrays, batch, side)]
        )
        return images.as_given(windows, padded=True)

    def describe_preparation(self) -> str:
        """How the images are prepared, in words."""
        words = network_of(self).preparer.describe()
        if "pretrained_" in vars(self):
            words += f"; the features of {name_to_show(self.pretrained_)} are added"
        return words

    def feature_blocks(self) -> dict[str, slice]:
        """The name and the columns of each block of the features. A classifier's labels weigh the blocks."""
        check_is_fitted(self)
        widths = {}
        if "pretrained_" in vars(self):  # it comes first, since outlier scores want the measurements last
            widths["pretrained"] = self.pretrained_.n_features_out_
        for branch in recipe_from(self.recipe_).branches:
            widths[branch.name] = self.layers_[f"{branch.name}_axes"].shape[1]
        ends = np.cumsum([0, *widths.values()]).tolist()
        return dict(zip(widths, map(slice, ends, ends[1:]), strict=True))

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), transformer_tags=TransformerTags(["float32"]))

    def __sklearn_is_fitted__(self) -> bool:
        return "layers_" in vars(self)

    @property
    def _n_features_out(self) -> int:
        return max(columns.stop for columns in self.feature_blocks().values())

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components, auto=True)
        check_count("max_samples", self.max_samples, 2)
        check_count("cd_epochs", self.cd_epochs, 0)
        check_choice("reflections", self.reflections, (False, True))
        check_choice("measurements", self.measurements, (False, True))
        check_choice("framing", self.framing, ("auto", "object", "frame"))
        check_choice("polarity", self.polarity, ("auto", "bright", "dark"))
        for name in ("centre", "rescale"):
            check_choice(name, getattr(self, name), ("auto", True, False))
        if self.framing == "frame" and (self.polarity != "auto" or True in (self.centre, self.rescale)):
            raise InputError(
                f"{option('framing', 'frame')} leaves images as they are; drop polarity, centre and rescale."
            )

    def _check_range(self, low: float, high: float) -> None:
        if self.__sklearn_is_fitted__():
            usual, widest = self.intensity_spans_
            if (high > low and max(high, -low) < usual / _OTHER_SCALE) or high - low > widest * _OTHER_SCALE:
                warnings.warn(
                    "These images are on another intensity scale than the training images, whose values "
                    f"typically span {usual:.3g}. Scale them alike; only uint8 is divided by 255.",
                    stacklevel=2,
                )

    def _validate_state(self, fitted: dict[str, Any]) -> None:
        super()._validate_state(fitted)
        stored = fitted["recipe_"]
        if stored.get("version") not in range(1, Recipe.version + 1):
            raise ValueError(f"its recipe has version {stored.get('version')}")
        if not is_flat(stored):  # a value that is missing would be taken from today's defaults
            validate(_kinds(Recipe()), stored)
            for branch in stored["branches"]:
                validate(_kinds(BRANCHES[branch["kind"]](kind=branch["kind"])), branch)
        recipe = recipe_from(stored)
        validate({name: Tensor(axes) for name, axes in learned_arrays(recipe).items()}, fitted["layers_"])
        Network.build(fitted["preparation_"], recipe, fitted["layers_"])

    def _fit(self, X: ImagesLike) -> fitting.Seen:
        with self._fitting():
            images = self._rows(X, reset=True)
            if len(images) < 2 or images.shape[1] < _LEAST_SIDE:
                raise InputError(
                    f"InvariantEncoder needs at least 2 images of at least {_LEAST_SIDE} px; "
                    f"got n_samples={len(images)} of shape {self.image_shape_}."
                )
            self.seed_ = draw_seed(self.random_state)
            order = np.random.default_rng(self.seed_).permutation(len(images))
            network = self._measure(images)
            if self.pretrained is not None:
                self._fit_pretrained(images, np.sort(order[:_PRETRAINED_SAMPLE]))
            self.preparation_ = asdict(network.preparer.levels)
            self.recipe_ = asdict(network.recipe)
            backend = get_backend(self.device)
            given = Fitting(self.seed_, np.random.default_rng(self.seed_), backend, self.cd_epochs)
            self.layers_, seen = fitting.learn(network, images, order[: self.max_samples], given)
            note_fit(self, "fit", images)
        return seen

    def _measure(self, images: ImageSet) -> Network:
        """A network that has learned nothing yet, with the images' levels and with layers sized for them."""
        count = min(1_000, max(200, _SAMPLE_VALUES // math.prod(images.shape[1:])))
        # The sample is fixed, so that the levels do not depend on the seed.
        rows = np.sort(np.random.default_rng(0).permutation(len(images))[:count])
        sample = images[rows]
        if sample.min() == sample.max():
            raise InputError(f"The images are blank: every pixel sampled is {sample.max():g}.")
        self.intensity_spans_ = np.percentile(np.ptp(sample, axis=(1, 2, 3)), [50, 100]).tolist()

        recipe = Recipe(reflections=bool(self.reflections))
        if not self.measurements:
            recipe = recipe.without_measurements()
        most = None if self.n_components == "auto" else int(self.n_components)
        recipe = recipe.sized(images.shape[1], min(len(images), self.max_samples), most)
        asked = {name: getattr(self, name) for name in ("framing", "polarity", "centre", "rescale")}
        scales = None if images.settings is None else images.model_scales(rows)
        levels = measure_set(sample, scales, recipe, **asked)
        n_objects = objects_in_fields(sample, levels.scale or 1) if self.framing == "auto" else 0
        if n_objects:
            warnings.warn(
                f"The images look like whole fields, with about {n_objects} objects in each, and each field "
                "is described as one image. To describe the objects, cut them out with masks (--masks) or "
                "points (--points).",
                stacklevel=4,
            )
        return Network.build(asdict(levels), recipe, {})

    def _through(
        self, images: ImageSet, function: Callable[[Network, Batch], Sequence[Array]], label: str = ""
    ) -> list[np.ndarray]:
        backend = get_backend(self.device)
        network = network_of(self).on(backend)

        def on_chunk(place: slice, chunk: np.ndarray) -> list[np.ndarray]:
            batch = network.batch(chunk, fitting.scales_of(network, images, place), backend)
            with backend.turn:
                return [backend.to_numpy(part) for part in function(network, batch)]

        return images.map_each(on_chunk, network.chunk_size(backend), label, backend.shares_threads)

    def _encode(self, X: ImagesLike, with_codes: bool = False) -> list[np.ndarray]:
        images = self._rows(X)
        results = self._through(
            images, lambda network, batch: network.encode(batch)[: 1 + with_codes], "Encoding"
        )
        if "measurements" in self.feature_blocks():
            self._check_measurements(images, results[0])
        if "pretrained_" in vars(self):
            mean = self.pretrained_block_["mean"]
            share = self.pretrained_block_["share"]
            block = unit_length(self._pretrained_features(images) - mean)
            results[0] = np.hstack([share**0.5 * block, (1 - share) ** 0.5 * results[0]])
        return results

    def _fit_pretrained(self, images: ImageSet, rows: np.ndarray) -> None:
        if isinstance(self.pretrained, PretrainedEncoder):
            model = clone(self.pretrained)
        else:
            model = PretrainedEncoder(self.pretrained or "", reflections=False)
        model.set_params(reflections=bool(self.reflections or model.reflections), device=self.device)
        self.pretrained_ = model.fit(images)
        mean = self._pretrained_features(images.take(rows)).mean(axis=0)
        self.pretrained_block_: dict[str, Any] = {"mean": mean, "share": _PRETRAINED_SHARE}

    def _pretrained_features(self, images: ImageSet) -> np.ndarray:
        model = copy.copy(self.pretrained_).set_params(device=self.device, verbose=self.verbose)
        return np.asarray(model.transform(images))

    def _check_measurements(self, images: ImageSet, own_features: np.ndarray) -> None:
        if images.settings is None and self.preparation_["scales_vary"]:
            warnings.warn(
                "The training files had many sizes, and a bare array does not say what these had. Pass what "
                "read_images gives, not its .images, so that the objects' sizes reach the features.",
                stacklevel=6,
            )
        measured = self.feature_blocks()["measurements"]
        last = own_features.shape[1] - (measured.stop - measured.start)
        lengths = np.linalg.norm(own_features[:, last:], axis=1)
        if len(lengths) >= _ENOUGH_TO_JUDGE and np.median(lengths) > self.layers_["far"][0]:
            warnings.warn(
                "Most of these images are unlike the training images in size, brightness or noise, so their "
                "features may mislead. Check how they were taken and read, or fit on images like them.",
                stacklevel=6,
            )

    def _codes(self, X: ImagesLike, label: str = "") -> np.ndarray:
        return self._through(self._rows(X), lambda network, batch: [network.code(batch)], label)[0]

    def _poses(self, codes: np.ndarray, templates: np.ndarray) -> Pose:
        chunks = np.split(codes, range(256, len(codes), 256))
        recipe = recipe_from(self.recipe_)
        frequencies = self.layers_["frequencies"]
        found = ordered_map(lambda chunk: best_poses(chunk, templates, frequencies, recipe), chunks)
        return Pose(*map(np.concatenate, zip(*map(astuple, found), strict=True)))

    def _superimposed(self, X: ImagesLike) -> np.ndarray:
        """Prepared and turned to a template of their own, on which they agree better than on the upright."""
        codes = self._codes(X)
        layers = self.layers_
        template = common_template(
            codes, layers["templates"], layers["frequencies"], recipe_from(self.recipe_)
        )
        return self._poses(codes, template).undo(slice(None), self.prepare(X))


def _kinds(settings: Any) -> dict[str, type]:
    values = vars(settings)
    return {name: Real if type(values[name]) in (int, float) else type(values[name]) for name in values}


def network_of(model: ObjectEncoder) -> Network:
    """The parts of a fitted encoder."""
    if not isinstance(model, InvariantEncoder):
        raise InputError(f"{type(model).__name__} has none of InvariantEncoder's layers.")
    check_is_fitted(model)
    if model.reflections != model.recipe_["reflections"]:
        raise InputError("reflections has changed since the model was fitted. Fit it again.")
    return Network.build(model.preparation_, recipe_from(model.recipe_), model.layers_)
