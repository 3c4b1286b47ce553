"""The baselines that know no orientation: RBM and RBM+."""

from typing import ClassVar

import numpy as np

from ..backend import Array
from ..core.machine import Machine
from ..training import Orientation
from ._base import BaseRBM
from ._oriented import RotatingRBM


class RBM(BaseRBM):
    """A plain Restricted Boltzmann Machine (eqs. 1 to 8).

    It also takes flat rows of any width. ``RBM.paper()`` has the journal paper's settings.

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
    momentum, initial_momentum : float, default=0.9 and 0.5
        The momentum after, and during, the first five epochs.
    weight_decay : float, default=0.0
        The L2 penalty on the weights.
    sparsity_target, sparsity_weight : float, default=0.1 and 0.003
        The mean activation that each hidden bias is pulled towards, and how hard.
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
    n_iter_no_change : int, default=10
    checkpoint : path-like, default=None
        A file in which ``fit`` keeps its progress, and from which it resumes. It is removed at the end.
    device : str or torch.device, default=None
        ``None`` computes with NumPy. Anything else, such as "cpu" or "cuda", computes with PyTorch.
    random_state : int, RandomState, Generator or None, default=None
    verbose : bool, default=False
        Show progress on stderr.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, side * side * channels)
        The upright filters.
    intercept_hidden_ : ndarray of shape (n_components,)
    intercept_visible_ : ndarray of shape (side * side * channels,)
    history_ : list of dict
        Per epoch, ``epoch`` and ``error``, the mean squared reconstruction error per pixel. The options
        above add ``validation_error``, ``variance`` and ``swap_rate``.
    image_shape_ : tuple
        The shape of one training image.
    pixel_mean_, pixel_scale_ : ndarray of shape (channels,)
        The standardisation for Gaussian units. The scale is their standard deviation given the hidden ones.
    variance_ : ndarray of shape (channels,)
        With ``learn_variance``, the learned variance as a share of the channel's own.
    seed_ : int
        The seed that was drawn from ``random_state``.
    """

    def _infer_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        square = round(shape[0] ** 0.5) ** 2 == shape[0]
        return shape if len(shape) == 1 and not square else super()._infer_shape(shape)


class AugmentedRBM(RotatingRBM):
    """RBM+: a plain RBM that sees each image at a fresh one of S rotations in every epoch.

    Its features are not invariant. It takes the settings of ``RBM``, and ``n_rotations`` (default 4).
    """

    _orientation: ClassVar[Orientation] = Orientation.RANDOM

    def _orient(self, machine: Machine, images: np.ndarray, rows: Array) -> Array:
        return machine.backend.indices(np.zeros(len(images)))

    def _elements(self) -> list[int | None]:
        return [0]
