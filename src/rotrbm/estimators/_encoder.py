"""The recommended model."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Self

import numpy as np

from .._errors import InputError
from ..backend import Array, get_backend
from ..encoding.network import Network
from ..encoding.orientation import best_poses
from ..encoding.preparation import Preparation
from ..encoding.recipe import Recipe
from . import _encoder_fitting
from ._checks import check_choice, check_count, draw_seed
from ._images import ImageTransformer, is_dask
from ._pose import Pose

_LEAST_SIDE = 8
_OTHER_SCALE = 8


@dataclass(eq=False, repr=False)
class InvariantEncoder(ImageTransformer):
    """Compact features that stay the same when an image is turned by any angle.

    Fixed oriented filters feed two branches: an orbit-pooled RBM for overall shape, and a second layer of
    filters for texture and outline. It takes any finite values and any number of channels, and needs no
    labels. Feature vectors have unit length.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most features to give. "auto" grows with the number of images, up to about 800.
    reflections : bool, default=False
        Also be invariant to mirroring.
    framing : {"auto", "object", "frame"}, default="auto"
        Whether an image shows an object on a background, or is full of content and to be left in place.
    polarity : {"auto", "bright", "dark"}, default="auto"
        Whether objects are brighter or darker than their background.
    centre, rescale : bool or "auto", default="auto"
        Whether to move each object's centroid to the middle, and to bring all objects to one size. "auto"
        does so unless the training images already agree in that.
    max_samples : int, default=10_000
        The layers are learned from a random sample of at most this many images.
    cd_epochs : int, default=0
        Epochs of contrastive divergence on the pooled layer, after k-means over orbits has set it.
    device : str or torch.device, default=None
        ``None`` computes with NumPy. Anything else, such as "cpu" or "cuda", computes with PyTorch.
    random_state : int, RandomState, Generator or None, default=None
    verbose : bool, default=False
        Show progress on stderr.

    Attributes
    ----------
    preparation_ : dict
        How images are prepared; ``describe_preparation`` puts it in words.
    recipe_ : dict
        The sizes of the layers.
    layers_ : dict of ndarray
        What was learned.
    image_shape_ : tuple
        The shape of one training image.

    Examples
    --------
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
    max_samples: int = 10_000
    cd_epochs: int = 0
    device: Any = None
    random_state: Any = None
    verbose: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from images ``X``: (n, h, w), (n, h, w, channels) or (n, h*w). ``y`` is ignored."""
        self._check_settings()
        with self._all_or_nothing():
            X = self._check_images(X, reset=True)
            if len(X) < 2 or self._frame[0] < _LEAST_SIDE:
                raise InputError(
                    f"InvariantEncoder needs at least 2 images of at least {_LEAST_SIDE} px; "
                    f"got n_samples={len(X)} of shape {self.image_shape_}."
                )
            self.seed_ = draw_seed(self.random_state)
            shuffled = np.random.default_rng(self.seed_).permutation(len(X))
            preparation, recipe, self.intensity_spans_ = _encoder_fitting.decide(self, X, shuffled)
            self.preparation_, self.recipe_ = asdict(preparation), asdict(recipe)
            self.layers_ = _encoder_fitting.learn(self, X, shuffled[: self.max_samples])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The features, float32 (n, n_features). Of a Dask array they are a Dask array, not yet computed."""
        if is_dask(X):
            return self._transform_lazily(X)
        return self._through(
            self._check_images(X), lambda network, images: network.features(images), "Encoding"
        )

    def predict_pose(self, X: Any) -> Pose:
        """Each image's ``angle``, the ``confidence`` in it, and whether it is ``mirrored``.

        The confidence is near 0 if another angle fits as well, as for a disc, a rod or a star.
        """
        return self._poses(self._check_images(X), self.layers_["templates"], "Finding angles")

    def predict_angle(self, X: Any) -> np.ndarray:
        """How far each image is turned from the model's own upright.

        Any number of degrees in [0, 360), counter-clockwise as displayed.
        """
        return self.predict_pose(X).angle

    def match(self, X: Any, reference: Any) -> Pose:
        """The pose of each image of ``X`` relative to the single image ``reference``.

        Turning an image by minus its angle, then mirroring it if it is mirrored, lays it over the reference.
        """
        code = self._codes(self._check_images(np.asarray(reference)[None]))
        return self._poses(self._check_images(X), code)

    def align(self, X: Any) -> np.ndarray:
        """The images turned to the model's own upright, as float32; non-square ones come back padded.

        If the model centres objects, they are moved to the middle first, so that none is turned out of frame.
        """
        pose, X, network = self.predict_pose(X), self._check_images(X), self._network()

        def upright(rows: slice, images: np.ndarray) -> np.ndarray:
            centred = (
                network.framed(images, self._frame[0], rescale=False)
                if network.preparation.centre
                else images
            )
            return pose.undo(rows, centred)

        return self._shaped_like(self._map(X, upright), X)

    def prepare(self, X: Any, size: int | None = None) -> np.ndarray:
        """The images centred and scaled as the encoder frames them, in their own intensities.

        They are ``size`` pixels wide, by default as wide as the input.
        """
        X = self._check_images(X)
        side = self._frame[0] if size is None else size
        check_count("size", side)
        return self._shaped_like(self._through(X, lambda network, images: network.framed(images, side)), X)

    def describe_preparation(self) -> str:
        """What was decided about the images at fit time, in words."""
        return self._network().preparation.describe()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "layers_")

    @property
    def _n_features_out(self) -> int:
        return self.layers_["shape_axes"].shape[1] + self.layers_["texture_axes"].shape[1]

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components, auto=True)
        check_count("max_samples", self.max_samples, 2)
        check_count("cd_epochs", self.cd_epochs, 0)
        check_choice("reflections", self.reflections, (False, True))
        check_choice("framing", self.framing, ("auto", "object", "frame"))
        check_choice("polarity", self.polarity, ("auto", "bright", "dark"))
        for name in ("centre", "rescale"):
            check_choice(name, getattr(self, name), ("auto", True, False))
        if self.framing == "frame" and (self.polarity != "auto" or True in (self.centre, self.rescale)):
            raise InputError('framing="frame" leaves images as they are; drop polarity, centre and rescale.')

    def _check_range(self, low: float, high: float) -> None:
        if self.__sklearn_is_fitted__():
            usual, widest = self.intensity_spans_
            if 0 < high - low < usual / _OTHER_SCALE or high - low > widest * _OTHER_SCALE:
                warnings.warn(
                    "These images are on another intensity scale than the training images, whose values "
                    f"typically span {usual:.3g}. Scale them alike; only uint8 is divided by 255.",
                    stacklevel=2,
                )

    def _learned_filters(self, count: int = 32) -> np.ndarray:
        """Pictures of what ``count`` of the pooled layer's units respond to."""
        return self.layers_["pictures"][:count]

    def _network(self, fitted: bool = True) -> Network:
        if fitted:
            self._require_fit()
            if self.reflections != self.recipe_["reflections"]:
                raise InputError("reflections has changed since the model was fitted. Fit it again.")
        return Network.build(
            Preparation(**self.preparation_), Recipe(**self.recipe_), self.layers_ if fitted else {}
        )

    def _chunk_size(self) -> int:
        """Few enough images that their filter maps stay in a CPU's cache, or enough to fill a GPU."""
        pixels = self.recipe_["texture_side"] ** 2 * Preparation(**self.preparation_).n_planes
        return max(2, 2**16 // pixels) * (1 if get_backend(self.device).on_host else 32)

    def _through(self, X: Any, function: Callable[[Network, Array], Array], label: str = "") -> np.ndarray:
        backend = get_backend(self.device)
        network = self._network().on(backend)

        def on_chunk(rows: slice, images: np.ndarray) -> np.ndarray:
            return backend.to_numpy(function(network, backend.asarray(images)))

        return self._map(X, on_chunk, self._chunk_size(), label, parallel=self.device is None)

    def _codes(self, X: Any) -> np.ndarray:
        return self._through(X, lambda network, images: network.code_of(images))

    def _poses(self, X: Any, templates: np.ndarray, label: str = "") -> Pose:
        backend = get_backend(self.device)
        network = self._network().on(backend)

        def on_chunk(rows: slice, images: np.ndarray) -> np.ndarray:
            return self._pose_table(backend.to_numpy(network.code_of(backend.asarray(images))), templates)

        return _as_pose(self._map(X, on_chunk, 2 * self._chunk_size(), label, parallel=self.device is None))

    def _pose_table(self, codes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        return np.column_stack(
            best_poses(codes, templates, self.layers_["frequencies"], self.recipe_["reflections"])
        )

    def _transform_with_pose(self, X: Any) -> tuple[np.ndarray, Pose]:
        """``transform`` and ``predict_pose`` for little more than the cost of the first."""
        size = self._n_features_out
        table = self._through(
            self._check_images(X), lambda network, images: network.features_and_code(images), "Encoding"
        )
        chunks = np.split(table[:, size:], range(256, len(table), 256))
        poses = [self._pose_table(codes, self.layers_["templates"]) for codes in chunks]
        return table[:, :size].copy(), _as_pose(np.concatenate(poses))


def _as_pose(table: np.ndarray) -> Pose:
    return Pose(table[:, 0].copy(), table[:, 1].copy(), table[:, 2] > 0)
