"""The methods of the single-layer models. ``_models`` has the seven of them."""

import math
import os
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from .._checks import Seed, check_angles, check_choice, check_count, spread_angles
from .._errors import InputError
from ..backend import Array, Device, Noise, get_backend
from ..geometry import Group, Pose
from ..images import ImageSet, ImageShape
from ..rbm.batches import ProcessGroup, hold_out
from ..rbm.generative import pseudo_likelihood
from ..rbm.machine import Machine
from ..rbm.training import EarlyStopping, Hyperparameters, Orientation, Trainer, variances
from . import _fitting, _generative
from ._base import ImageEstimator, draw_seed, keeps_dask_lazy
from ._checkpoint import Checkpoint, fingerprint
from ._fitting import BlankCorners
from ._generative import LogLikelihood
from ._origin import note_fit
from ._schema import Optional, Tensor
from ._single_layer import SingleLayer, Variant, features
from .protocols import ImagesLike

#: The settings that give the parameters their meaning.
_STRUCTURE = ("n_components", "n_rotations", "reflections", "visible", "share_gradients")
_ONE_PROCESS = ProcessGroup()


@keeps_dask_lazy
@dataclass(eq=False, repr=False)
class BaseRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ImageEstimator):
    """A single-layer model: the settings that all of them take, and a ``Variant``.

    Parameters
    ----------
    n_components : int, default=500
        The number of hidden units, H.
    n_iter : int, default=100
        The number of epochs.
    batch_size : int or "auto", default="auto"
        "auto" is a fiftieth of the images, between 10 and 100.
    learning_rate : float or "auto", default="auto"
        η of eq. 8, applied to the batch's mean gradient. "auto" is 0.0015 for 100 epochs of 10,000
        images of 28 × 28, more for shorter runs, and less for larger images or Gaussian units.
    schedule : {"constant", "linear", "cosine"}, default="constant"
        How the learning rate falls to zero over ``n_iter`` epochs, if at all.
    momentum : float, default=0.9
        The momentum after the first five epochs.
    initial_momentum : float, default=0.5
        The momentum during them.
    weight_decay : float, default=0.0
        The L2 penalty on the weights.
    sparsity_target : float, default=0.1
        The mean activation that each hidden unit is pulled towards.
    sparsity_weight : float, default=0.003, or 1 in TI-RBM
        How hard it is pulled.
    visible : {"bernoulli", "gaussian"}, default="bernoulli"
        Bernoulli units take values in [0, 1]. Gaussian units take any, and standardise each channel.
        Either way uint8 input is divided by 255.
    cd_steps : int, default=1
        The k of CD-k.
    persistent : bool, default=False
        Keep the Gibbs chains from one step to the next. Samples and likelihoods are far better with it.
    n_temperatures : int, default=1
        More than 1 is parallel tempering, with persistent chains at that many temperatures.
    centred : bool, default=False
        Take gradients about the units' running means.
    learn_variance : bool, default=False
        Learn the variance of Gaussian units, one per channel.
    early_stopping : bool, default=False
        Hold out ``validation_fraction`` of the images, stop once their reconstruction error has not
        fallen by 0.1% for ``n_iter_no_change`` epochs, and keep the best epoch's parameters.
    validation_fraction : float, default=0.1
        The share of the images that ``early_stopping`` holds out.
    n_iter_no_change : int, default=10
        How many epochs ``early_stopping`` waits.
    checkpoint : path-like, default=None
        A file in which ``fit`` keeps its progress, and from which it resumes. It is removed at the end.
    device : str or torch.device, default=None
        ``None`` computes with NumPy. Anything else, such as "cpu" or "cuda", computes with PyTorch.
    random_state : int, RandomState, Generator or None, default=None
        Fixes the first weights, the order of the images and the noise.
    verbose : bool, default=False
        Show progress on stderr.
    n_rotations : int, default=4
        S. Unless it is 1, 2 or 4, views are interpolated and only the inscribed disc is seen.
    reflections : bool, default=False
        Also be invariant to mirroring.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, side * side * channels)
        The upright filters.
    intercept_hidden_ : ndarray of shape (n_components,)
        The hidden biases, b.
    intercept_visible_ : ndarray of shape (side * side * channels,)
        The upright visible biases, c.
    history_ : list of dict
        Per epoch, ``epoch`` and ``error``, the mean squared reconstruction error per pixel. The options
        above add ``validation_error``, ``variance`` and ``swap_rate``.
    image_shape_ : tuple
        The shape of one training image.
    pixel_mean_, pixel_scale_ : ndarray of shape (channels,)
        The standardisation for Gaussian units. The scale is their standard deviation given the hidden ones.
    variance_ : ndarray of shape (channels,)
        With ``learn_variance``, the learned variance as a share of the channel's own.
    reading_ : dict
        How the training images were read, if they came from ``read_images`` or ``open_images``.
    seed_ : int
        The seed that was drawn from ``random_state``.
    """

    n_components: int = 500
    _: KW_ONLY
    n_iter: int = 100
    batch_size: int | str = "auto"
    learning_rate: float | str = "auto"
    schedule: str = Hyperparameters.schedule
    momentum: float = Hyperparameters.momentum
    initial_momentum: float = Hyperparameters.initial_momentum
    weight_decay: float = Hyperparameters.weight_decay
    sparsity_target: float = Hyperparameters.sparsity_target
    sparsity_weight: float = 0.003
    visible: str = "bernoulli"
    cd_steps: int = Hyperparameters.cd_steps
    persistent: bool = Hyperparameters.persistent
    n_temperatures: int = Hyperparameters.n_temperatures
    centred: bool = Hyperparameters.centred
    learn_variance: bool = False
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    checkpoint: str | os.PathLike[str] | None = None
    device: Device = None
    random_state: Seed = None
    verbose: bool = False

    _variant: ClassVar[Variant] = Variant()
    _schema: ClassVar = {
        **ImageEstimator._schema,
        "components_": Tensor(("features", "pixels")),
        "intercept_hidden_": Tensor(("features",)),
        "intercept_visible_": Tensor(("pixels",)),
        "pixel_mean_": Tensor(("channels",)),
        "pixel_scale_": Tensor(("channels",)),
        "variance_": Optional(Tensor(("channels",))),
        "structure_": dict,
        "history_": list,
        "seed_": int,
        "auto_learning_rate_": float,
    }

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The model with the settings of the journal paper's section VI-A, then ``overrides``."""
        model = cls()
        own = {name: value for name, value in _fitting.PAPER.items() if name in model.get_params()}
        return model.set_params(**(own | overrides))

    def fit(self, X: ImagesLike, y: object = None) -> Self:
        """Learn from images ``X``: (n, h, w), (n, h, w, channels) or (n, h*w). ``y`` is ignored."""
        return self._fit(X)

    def partial_fit(self, X: ImagesLike, y: object = None) -> Self:
        """Make one more pass, over ``X`` alone, keeping the parameters and their momentum.

        ``early_stopping`` and ``checkpoint`` apply to ``fit`` only.
        """
        return self._fit(X, partial=True)

    def transform(self, X: ImagesLike) -> np.ndarray:
        """The hidden units' activation probabilities, float32 (n, n_components); lazily, of a Dask array."""
        return self._layer().apply(self._rows(X), features, label="Encoding")

    def reconstruct(self, X: ImagesLike) -> np.ndarray:
        """Each image as the model rebuilds it from its features, in the shape and orientation of ``X``.

        uint8 images come back in [0, 1]. Pixels that the model does not see come back as 0, or for
        Gaussian units as the mean.
        """

        def mean_field(machine: Machine, visible: Array, s: Array | None) -> Array:
            return machine.oriented(machine.reconstruct(visible, s), s)

        layer = self._layer()
        images = self._rows(X)
        return images.as_given(layer.to_images(layer.apply(images, mean_field)))

    def gibbs(self, X: ImagesLike) -> np.ndarray:
        """One step of Gibbs sampling from each image, at its own orientation. Each call draws new noise."""
        layer = self._layer()
        images = self._rows(X)
        noise = self._fresh_noise()

        def step(machine: Machine, visible: Array, s: Array | None) -> Array:
            hidden = machine.sample_hidden(machine.hidden_from(visible, s), noise)
            return machine.sample_visible(machine.oriented(machine.visible_mean(hidden, s), s), noise)

        return images.as_given(layer.to_images(layer.apply(images, step)))

    def score_samples(self, X: ImagesLike) -> np.ndarray:
        """How well the model explains each image, at its own orientation; higher is better.

        For Bernoulli units this is the pseudo-likelihood, as in scikit-learn's ``BernoulliRBM`` but
        deterministic. For Gaussian units it is the negative free energy.
        """
        if self.visible == "gaussian":
            return -self._layer().apply(self._rows(X), Machine.free_energy)
        return self._layer().apply(self._rows(X), pseudo_likelihood)

    def sample(
        self,
        n_samples: int = 1,
        angles: ArrayLike | None = None,
        *,
        n_steps: int = 1000,
        mean: bool = False,
        random_state: Seed = None,
    ) -> np.ndarray:
        """Draw images from the model, each from a Gibbs chain of its own.

        Parameters
        ----------
        n_samples : int, default=1
        angles : float or array of shape (n_samples,), default=None
            Any degrees from the model's own upright. By default each image gets one of the model's
            orientations at random. Only for models that give an image one orientation.
        n_steps : int, default=1000
            The length of each chain. It starts from independent pixels and cools for the first half.
        mean : bool, default=False
            Return the pixels' means given the last hidden state, which are easier on the eye.
        random_state : int, RandomState, Generator or None, default=None
            By default the noise follows from the model's seed, and is new at each call.

        Returns
        -------
        ndarray of shape (n_samples, *image_shape_)
        """
        layer = self._layer()
        check_count("n_samples", n_samples)
        check_count("n_steps", n_steps)
        check_choice("mean", mean, (False, True))
        backend = layer.machine.backend
        noise = self._fresh_noise() if random_state is None else backend.noise(draw_seed(random_state))
        degrees = None if self._allowed(angles) is None else spread_angles(angles, n_samples)
        drawn = _generative.sample(layer, n_samples, degrees, n_steps, mean, noise)
        return ImageShape(self.image_shape_).as_given(drawn, self.image_shape_)

    def denoise(self, X: ImagesLike, noise: float | None = None, *, n_steps: int = 10) -> np.ndarray:
        """Estimate the clean images behind noisy ones.

        Parameters
        ----------
        X : array of images
        noise : float, default=None
            For Bernoulli units, the chance that a pixel was flipped: below 0.5, and 0.1 by default. For
            Gaussian units, the noise's standard deviation, on the scale of the result: by default
            ``pixel_scale_``.
        n_steps : int, default=10
            The number of mean-field passes.

        Returns
        -------
        ndarray
            Each pixel's mean, float32, in the shape and orientation of ``X``. uint8 comes back in [0, 1].
        """
        check_count("n_steps", n_steps)
        images = self._rows(X)
        return images.as_given(_generative.denoise(self._layer(), images, noise, n_steps))

    def inpaint(self, X: ImagesLike, mask: ArrayLike | None = None, *, n_steps: int = 100) -> np.ndarray:
        """Fill in missing pixels. Their values in ``X`` are never used, not even for the orientation.

        Parameters
        ----------
        X : array of images
        mask : array of bool, default=None
            True where a pixel is missing. It has the shape of ``X`` or of one image, with or without the
            channels' axis. By default the missing pixels are those that are NaN.
        n_steps : int, default=100
            The length of the Gibbs chain that is averaged. Its noise is fixed by the model's seed.

        Returns
        -------
        ndarray
            Float32, in the shape of ``X``: the given pixels as they were, and the means of the missing ones.
            uint8 comes back in [0, 1].
        """
        check_count("n_steps", n_steps)
        return _generative.inpaint(self._layer(), self._rows(X), mask, n_steps, self.seed_)

    def free_energy(self, X: ImagesLike, angles: ArrayLike | None = None) -> np.ndarray:
        """−log of the mean over orientations of exp(−F(x, s)): (n,), lower for likelier images.

        With ``angles``, one number or one per image, it is F(x, s) at the nearest orientation.
        """
        layer = self._layer()
        images = self._rows(X)
        if self._allowed(angles) is not None:
            return layer.apply(images, Machine.free_energy, spread_angles(angles, len(images))).astype(float)
        energies = _generative.energies_by_orientation(layer, images)
        return np.log(energies.shape[1]) - logsumexp(-energies, axis=1)

    def log_likelihood(
        self,
        X: ImagesLike,
        *,
        method: str = "auto",
        n_chains: int = 100,
        n_steps: int = 5000,
        random_state: Seed = None,
    ) -> LogLikelihood:
        """log p(x), where p is the even mixture of the model's orientations.

        It is a true probability of binary images, or with Gaussian units a true density in the images' own
        units (uint8 counts as [0, 1]). There are two exceptions. A non-square image is scored as its padded
        square. And unless ``n_rotations`` is 1, 2 or 4, each orientation scores its own smoothed view of
        the inscribed disc, so the result ranks images but cannot be compared with that of a model that
        sees other views; ``TransformationInvariantRBM`` and ``DominantRBM`` stay exact.

        Parameters
        ----------
        X : array of images
        method : {"auto", "exact", "ais"}, default="auto"
            How to find Z. "auto" enumerates up to 2¹⁶ states, and otherwise uses annealed importance
            sampling.
        n_chains, n_steps : int, default=100 and 5000
            The number of annealing runs, and of temperatures in each. If the runs disagree too much for an
            estimate, they are repeated with 4 and then 16 times the temperatures, before the call is refused.
        random_state : int, RandomState, Generator or None, default=None
            By default the model's seed, so every call finds the same Z.

        Returns
        -------
        LogLikelihood
            ``values`` for each image, their ``mean``, its standard ``error``, and whether it is ``exact``.
        """
        layer = self._layer()
        images = self._rows(X)
        check_count("n_chains", n_chains, 2)
        check_count("n_steps", n_steps)
        seed = self.seed_ if random_state is None else draw_seed(random_state)
        return _generative.log_likelihood(layer, images, method, n_chains, n_steps, seed)

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), transformer_tags=TransformerTags(["float32"]))

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in vars(self)

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[-2]

    def _check_settings(self) -> None:
        _fitting.check_settings(self.get_params())

    def _check_range(self, low: float, high: float) -> None:
        if self.visible == "bernoulli" and (low < -1e-5 or high > 1 + 1e-5):
            raise InputError(
                f"Bernoulli units need values in [0, 1], but the images reach from {low:g} to {high:g}. "
                'Scale them, pass them as uint8, or use visible="gaussian".'
            )

    def _allowed(self, angles: ArrayLike | None) -> ArrayLike | None:
        if angles is not None and not self._variant.one_orientation:
            raise InputError(
                f"{type(self).__name__} gives an image no single orientation, so it takes no angles here. "
                "Leave them out, or use RotationInvariantRBM."
            )
        return angles

    def _fresh_noise(self) -> Noise:
        """A stream that the model's seed fixes, and that differs from call to call."""
        self._n_draws = vars(self).get("_n_draws", 0) + 1
        return get_backend(self.device).noise(self.seed_, self._n_draws, 2)

    def _layer(self, blank: bool = False) -> SingleLayer:
        """The model on its device, with the fitted parameters unless it is to be ``blank``."""
        if not blank:
            check_is_fitted(self)
        settings = self.get_params()
        for name in _STRUCTURE:
            if name in settings and settings[name] != self.structure_[name]:
                raise InputError(f"{name} has changed since the model was fitted. Fit it again.")
        shape = ImageShape(self.image_shape_).square
        group = Group(int(settings.get("n_rotations", 1)), bool(settings.get("reflections")))
        tied = self._variant.tied and settings.get("share_gradients", True)
        variant = replace(self._variant, group=group, tied=tied)
        gaussian = self.visible == "gaussian"
        n_variances = shape[2] if self.learn_variance else 0
        machine = variant.machine(shape, self.n_components, gaussian, get_backend(self.device), n_variances)
        layer = SingleLayer(variant, machine, shape, self.pixel_mean_, self.pixel_scale_)
        if not blank:
            layer.set_parameters(self.components_, self.intercept_hidden_, self.intercept_visible_)
        return layer

    def _hyperparameters(self, machine: Machine, n_images: int, has_angles: bool = False) -> Hyperparameters:
        settings = self.get_params()
        # partial_fit goes on at the rate with which the first fit began.
        rate = _fitting.automatic_rate(settings, n_images, machine.n_visible)
        rate = self.__dict__.setdefault("auto_learning_rate_", rate)
        return _fitting.resolve(
            settings,
            machine.action.n_views,
            orientation=Orientation.GIVEN if has_angles else self._variant.orientation,
            batch_size=_fitting.batch_size(settings, n_images),
            learning_rate=rate if self.learning_rate == "auto" else float(self.learning_rate),
            seed=self.seed_,
        )

    def _fit(
        self,
        X: ImagesLike,
        angles: ArrayLike | None = None,
        partial: bool = False,
        ranks: ProcessGroup = _ONE_PROCESS,
        trainer: type[Trainer] = Trainer,
    ) -> Self:
        fresh = not (partial and self.__sklearn_is_fitted__())
        with self._fitting(fresh):
            images = self._rows(X, reset=fresh)
            degrees = None if self._allowed(angles) is None else check_angles(angles, len(images))
            checkpoint = None
            if fresh:
                self.seed_ = ranks.broadcast(draw_seed(self.random_state))
            if self.checkpoint is not None and not partial:
                identity = self.get_params() | {"model": type(self).__name__}
                checkpoint = Checkpoint(self.checkpoint, identity, fingerprint(images, degrees))
                self.seed_ = checkpoint.settle_seed(self.seed_, fixed=isinstance(self.random_state, Integral))
            layer = self._first_layer(images) if fresh else self._resumed_layer()

            corners = self._blank_corners(layer, images, fresh)
            machine = layer.machine if corners is None else corners.cut_from(layer.machine)
            data = _fitting.training_data(layer, images, degrees, corners.kept if corners else slice(None))
            held_out = None
            if self.early_stopping and not partial:
                data, held_out = hold_out(data, self.validation_fraction, self.seed_)
            settings = self._hyperparameters(machine, data.n_rows, degrees is not None)
            if checkpoint and checkpoint.has_bias_sparsity:
                settings = replace(settings, sparsity="bias")
            loop = trainer(machine, settings, ranks)
            # A model file holds no momentum, so a loaded model goes on from rest.
            loop.restore(vars(self).get("_trainer_state") or {"epoch": np.array([len(self.history_)])})
            stopping = EarlyStopping(loop, held_out, self.n_iter_no_change) if held_out else None
            n_epochs = 1 if partial else self.n_iter
            first = None if partial else machine.backend.to_numpy(machine.parameters.weights).copy()
            history = _fitting.train(loop, data, n_epochs, stopping, checkpoint, bool(self.verbose))
            if first is not None and ranks.rank == 0:
                n_updates = len(history) * math.ceil(data.n_rows / settings.batch_size)
                last = machine.backend.to_numpy(machine.parameters.weights)
                _fitting.warn_if_untrained(first, last, n_updates)

            if corners is not None:
                corners.put_back(machine.parameters, layer.machine.parameters)
            self.components_, self.intercept_hidden_, self.intercept_visible_ = layer.get_parameters()
            if self.learn_variance:  # σ joins the standardisation, so that a fitted machine has unit variance
                self.variance_: np.ndarray = variances(machine)
                self.pixel_scale_: np.ndarray = layer.scale * np.sqrt(self.variance_)
            self.history_: list[dict[str, Any]] = self.history_ + history
            self._trainer_state: dict[str, np.ndarray] = loop.state()
            note_fit(self, "partial_fit" if partial else "fit", images)
        return self

    def _first_layer(self, images: ImageSet) -> SingleLayer:
        """The layer that a fresh fit starts from."""
        self._n_draws = 0
        self._trainer_state = {}
        self.history_ = []
        settings = self.get_params()
        self.structure_ = {name: settings[name] for name in _STRUCTURE if name in settings}
        self.pixel_mean_, self.pixel_scale_ = _fitting.standardisation(images, self.visible == "gaussian")
        layer = self._layer(blank=True)
        _fitting.initialise(layer, images, self.seed_)
        return layer

    def _resumed_layer(self) -> SingleLayer:
        """The fitted layer, with a learned σ taken back out of the standardisation."""
        layer = self._layer()
        if not (self.learn_variance and "variance_" in vars(self)):
            return layer
        layer.machine.parameters.log_gain[...] = layer.machine.backend.asarray(-np.log(self.variance_) / 2)
        return replace(layer, scale=layer.scale / np.sqrt(self.variance_))

    def _blank_corners(self, layer: SingleLayer, images: ImageSet, fresh: bool) -> BlankCorners | None:
        applies = layer.variant.group.exact and not layer.machine.gaussian
        if self.get_params().get("corners") != "auto" or not applies:
            return None
        blank = BlankCorners.of(images.spread_sample(2**21))
        if blank is None or (not fresh and np.delete(self.components_, blank.kept, axis=-1).any()):
            return None  # partial_fit keeps what the model has learned there
        return blank


@keeps_dask_lazy
@dataclass(eq=False, repr=False)
class RBMWithPose(BaseRBM):
    """A single-layer model that says which way an image points."""

    _: KW_ONLY
    n_rotations: int = 4
    reflections = False  # a setting in all but DominantRBM

    def fit(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> Self:
        """Learn from images ``X``: (n, h, w), (n, h, w, channels) or (n, h*w). ``y`` is ignored.

        ``angles``, in degrees, are used instead of estimated orientations, rounded to the nearest step.
        TI-RBM takes none.
        """
        return self._fit(X, angles)

    def partial_fit(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> Self:
        """Make one more pass, over ``X`` alone, keeping the parameters and their momentum."""
        return self._fit(X, angles, partial=True)

    def transform(self, X: ImagesLike, angles: ArrayLike | None = None) -> np.ndarray:
        """The hidden activations at each image's orientation, or at ``angles``: (n, n_components)."""
        if self._allowed(angles) is None:
            return super().transform(X)
        images = self._rows(X)
        return self._layer().apply(images, features, check_angles(angles, len(images)), "Encoding")

    def fit_transform(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> np.ndarray:
        """``fit``, then ``transform``, with the same ``angles`` for both."""
        return self.fit(X, y, angles).transform(X, angles)

    def transform_with_pose(self, X: ImagesLike) -> tuple[np.ndarray, Pose]:
        """``transform`` and ``predict_pose`` from one search."""
        layer = self._layer()
        machine = layer.machine

        def on_chunk(place: slice, images: np.ndarray, rows: Array) -> Array:
            proba = layer.orientation_proba(images, rows)
            s = None if machine.pools else proba.argmax(1)
            return machine.backend.xp.concat([features(machine, machine.upright(rows, s), s), proba], axis=1)

        table = layer.map(self._rows(X), on_chunk, "Encoding")
        return table[:, : machine.n_hidden].copy(), layer.pose(table[:, machine.n_hidden :])

    def predict_orientation_proba(self, X: ImagesLike) -> np.ndarray:
        """The posterior over orientations, (n, S): column ``s`` stands for ``360 s / S`` degrees.

        With ``reflections``, S more columns follow for the mirror images.
        """
        layer = self._layer()
        return layer.map(self._rows(X), lambda place, images, rows: layer.orientation_proba(images, rows))

    def predict_angle(self, X: ImagesLike) -> np.ndarray:
        """How far each image is turned from the model's own upright.

        Degrees in [0, 360), counter-clockwise as displayed, in steps of 360 / S.
        """
        return self.predict_pose(X).angle

    def predict_pose(self, X: ImagesLike) -> Pose:
        """Each image's ``angle``, the ``confidence`` in it, and whether it is ``mirrored``: a ``Pose``.

        The confidence is the posterior's lead over the best other orientation.
        """
        return self._layer().pose(self.predict_orientation_proba(X))

    def align(self, X: ImagesLike) -> np.ndarray:
        """The images turned to the model's own upright, as float32; non-square ones come back padded."""
        images = self._rows(X)
        return images.as_given(images.map(self.predict_pose(images).undo), padded=True)

    def redraw(self, X: ImagesLike, angles: ArrayLike) -> np.ndarray:
        """Draw each image's content, from its features, at another orientation.

        Parameters
        ----------
        X : array of images
        angles : float or array of shape (n,)
            Any degrees from the model's own upright, as ``predict_angle`` counts them.
            ``predict_angle(X) + 30`` turns each image by 30°. A mirrored image stays mirrored.

        Returns
        -------
        ndarray
            Float32, in the shape of ``X``.
        """
        images = self._rows(X)
        drawn = _generative.redraw(self._layer(), images, spread_angles(angles, len(images)))
        return images.as_given(drawn)


def layer_of(model: BaseRBM) -> SingleLayer:
    """The parts of a fitted model."""
    return model._layer()


def fit_with(model: BaseRBM, X: ImagesLike, angles: ArrayLike | None, **parts: Any) -> None:
    """``model.fit``, on other ``ranks`` or with another class of ``trainer``."""
    model._fit(X, angles, **parts)
