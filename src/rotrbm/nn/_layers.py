"""The journal paper's proposed layer, and the modules that a single-layer model is converted to."""

import math
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._checks import check_choice, check_count
from .._errors import InputError
from ..backend import Backend
from ..estimators import BaseRBM, layer_of
from ..geometry import Group, pixel_action
from ..geometry.frame import disc
from ..geometry.pose import gradient_filters, lean_weights
from ..rbm.training import Orientation

_RULES = {Orientation.POOLED: "logsumexp", Orientation.INFERRED: "infer", Orientation.GIVEN: "max"}


class RotationInvariantLinear(nn.Module):
    """A fully connected layer whose output does not change when its input is turned.

    It maps (n, in_channels, size, size) to (n, out_features). Like ``torch.nn.Linear`` it applies no
    activation. With a_s = W R_sᵀ x + b, the output is a reduction of a_s over the orientations s.

    Parameters
    ----------
    in_channels, size, out_features : int
    n_rotations : int, default=4
        Unless it is 1, 2 or 4, views are interpolated and only the inscribed disc is seen.
    reflections : bool, default=False
        Also be invariant to mirroring.
    orientation : {"max", "logsumexp", "infer"}, default="max"
        "max" and "logsumexp" pool each unit over the orientations; the sigmoid of the second is TI-RBM's
        feature. "infer" gives all units the one orientation that reconstructs the input best (eq. 18).
        That choice is piecewise constant, so gradients flow through the chosen view alone.
    visible : {"bernoulli", "gaussian"}, default="bernoulli"
        How "infer" reconstructs: through a sigmoid, for inputs in [0, 1], or linearly, for any.
    device, dtype : optional
        As for any module.

    Attributes
    ----------
    weight : Parameter of shape (out_features, in_channels × pixels seen)
    bias : Parameter of shape (out_features,)

    Examples
    --------
    >>> layer, maps = RotationInvariantLinear(3, 8, 16), torch.rand(5, 3, 8, 8)
    >>> torch.allclose(layer(maps), layer(maps.rot90(1, (2, 3))), atol=1e-6)
    True
    """

    visible_bias: Tensor

    def __init__(
        self,
        in_channels: int,
        size: int,
        out_features: int,
        *,
        n_rotations: int = 4,
        reflections: bool = False,
        orientation: str = "max",
        visible: str = "bernoulli",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_count("in_channels", in_channels)
        check_count("size", size)
        check_count("out_features", out_features)
        check_count("n_rotations", n_rotations)
        check_choice("reflections", reflections, (False, True))
        check_choice("orientation", orientation, ("max", "logsumexp", "infer"))
        check_choice("visible", visible, ("bernoulli", "gaussian"))
        self.in_channels = int(in_channels)
        self.size = int(size)
        self.out_features = int(out_features)
        self.n_rotations = int(n_rotations)
        self.reflections = bool(reflections)
        self.orientation = orientation
        self.visible = visible

        group = Group(self.n_rotations, self.reflections)
        self.views = Views(group, (self.in_channels, self.size, self.size))
        self.weight = nn.Parameter(torch.empty(self.out_features, self.views.width))
        self.bias = nn.Parameter(torch.empty(self.out_features))
        self.register_buffer("visible_bias", torch.zeros(self.views.width))  # only eq. 18 reads it
        self.to(device=device, dtype=dtype)
        self.reset_parameters()

    @classmethod
    def from_model(cls, model: BaseRBM, *, orientation: str | None = None) -> Self:
        """A layer that starts from a fitted model's filters, biases and standardisation.

        For a ``RotationInvariantRBM`` or a ``TransformationInvariantRBM``, ``orientation`` defaults to
        the model's own rule, and the sigmoid of the output is then ``model.transform``. An ``OrientedRBM``
        also lends its filters, with "max" by default. The layer takes square input.
        """
        parts = layer_of(model) if isinstance(model, BaseRBM) else None
        own = None if parts is None else _RULES.get(parts.variant.orientation)
        if parts is None or own is None or not parts.variant.tied or parts.variant.own_hidden_bias:
            raise InputError(
                f"This {type(model).__name__} has no single set of filters and biases for all rotations. "
                "Use rotrbm.nn.to_module(model), which converts any model."
            )
        size, _, channels = parts.shape
        with torch.random.fork_rng(devices=[]):  # the random start is discarded, so it should cost no draws
            layer = cls(
                channels,
                size,
                len(model.components_),
                n_rotations=parts.variant.group.n_rotations,
                reflections=parts.variant.group.reflections,
                orientation=own if orientation is None else orientation,
                visible=model.visible,
            )
        with torch.no_grad():
            layer.weight.copy_(layer.views.arrange(model.components_))
            layer.bias.copy_(torch.tensor(model.intercept_hidden_))
            layer.visible_bias.copy_(layer.views.arrange(model.intercept_visible_))
        layer.views.standardise_by(model.pixel_mean_, model.pixel_scale_)
        return layer

    def reset_parameters(self) -> None:
        """Start as ``torch.nn.Linear`` does."""
        bound = 1 / math.sqrt(self.views.width)
        nn.init.uniform_(self.weight, -bound, bound)
        nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, maps: Tensor) -> Tensor:
        views = self.views(maps)
        inputs = nn.functional.linear(views, self.weight, self.bias)
        if self.orientation == "max":
            return inputs.amax(1)
        if self.orientation == "logsumexp":
            return inputs.logsumexp(1)
        decoded = inputs.sigmoid() @ self.weight + self.visible_bias
        return pick(inputs, least_error(views, decoded, self.visible == "gaussian"))

    def extra_repr(self) -> str:
        names = ("in_channels", "size", "out_features", "n_rotations", "reflections", "orientation")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class SlicedLinear(nn.Module):
    """W_s x + b_s at the orientation that ``model`` gives each image.

    ``weight`` and ``bias`` have a leading axis of orientations, of length 1 where those share them.
    """

    visible_bias: Tensor

    def __init__(self, model: BaseRBM) -> None:
        super().__init__()
        layer = layer_of(model)
        variant = layer.variant
        height, width, channels = layer.shape
        self.views = Views(variant.group if variant.turns else Group(), (channels, height, width))
        self.views.standardise_by(model.pixel_mean_, model.pixel_scale_)
        n_hidden = model.components_.shape[-2]
        filters = self.views.arrange(model.components_)
        self.weight = nn.Parameter(filters.reshape(-1, n_hidden, self.views.width))
        self.bias = nn.Parameter(torch.tensor(model.intercept_hidden_).reshape(-1, n_hidden))
        self.register_buffer("visible_bias", self.views.arrange(model.intercept_visible_))
        self.gaussian = model.visible == "gaussian"
        self.infers = variant.orientation is Orientation.INFERRED
        by_histogram = variant.orientation is Orientation.GIVEN
        self.direction = DominantDirection(variant.group, height) if by_histogram else None
        self.n_orientations = len(variant.elements)

    def forward(self, maps: Tensor) -> Tensor:
        views = self.views(maps)[:, : self.n_orientations].expand(-1, self.n_orientations, -1)
        inputs = torch.einsum("nsv,shv->nsh", views, self.weight) + self.bias
        if self.direction is not None:
            return pick(inputs, self.direction(maps))
        if not self.infers:
            return inputs[:, 0]
        decoded = torch.einsum("nsh,shv->nsv", inputs.sigmoid(), self.weight) + self.visible_bias
        return pick(inputs, least_error(views, decoded, self.gaussian))


class DominantDirection(nn.Module):
    """``gradient_histogram``'s choice: maps (n, channels, side, side) to an element of ``group``."""

    smooth: Tensor
    slope: Tensor
    inside: Tensor
    leans: Tensor

    def __init__(self, group: Group, side: int) -> None:
        super().__init__()
        self.n_bins = group.n_rotations
        self.reflections = group.reflections
        smooth, slope = gradient_filters(side)
        for name, values in (("smooth", smooth), ("slope", slope), ("leans", lean_weights(side, group))):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        self.register_buffer("inside", torch.tensor(np.flatnonzero(disc(side))), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        grey = maps.detach().mean(1)
        grey = grey - grey[:, :1, :1]  # so that a blank image has no gradient, not even by rounding
        right = (self.smooth @ grey @ self.slope.T).flatten(1)[:, self.inside]
        up = -(self.slope @ grey @ self.smooth.T).flatten(1)[:, self.inside]
        magnitude = torch.hypot(right, up)
        zero = math.pi / 2 if self.reflections else 0.0
        position = (torch.atan2(up, right) - zero) * (self.n_bins / (2 * math.pi))
        offset = position[:, :, None] - torch.arange(self.n_bins, device=maps.device)
        distance = ((offset + self.n_bins / 2) % self.n_bins - self.n_bins / 2).abs()
        best = (magnitude[:, :, None] * (1 - distance).clamp(min=0)).sum(1).argmax(1)
        if not self.reflections:
            return best
        return best + self.n_bins * ((magnitude @ self.leans).gather(1, best[:, None])[:, 0] > 0)


class Views(nn.Module):
    """Standardises (n, channels, h, w) by channel, and gives (n, views, channels × pixels seen).

    The views R_sᵀ x are made by gathers alone, so that they export and differentiate.
    """

    mean: Tensor
    scale: Tensor
    gather: Tensor
    taps: Tensor | None
    tap_weights: Tensor | None

    def __init__(self, group: Group, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.shape = shape
        channels, height, width = shape
        plan = pixel_action(group, (height, width, 1), Backend()).plan
        self.width = channels * len(plan.support)
        self._support = plan.support
        self.register_buffer("mean", torch.zeros(channels, 1))
        self.register_buffer("scale", torch.ones(channels, 1))
        # The geometry follows from the settings, so it stays out of the state_dict.
        taps, weights = (None, None) if plan.interpolation is None else _taps(plan.interpolation)
        self.register_buffer("gather", torch.tensor(plan.gather), persistent=False)
        self.register_buffer("taps", taps, persistent=False)
        self.register_buffer("tap_weights", weights, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.ndim != 4 or tuple(maps.shape[1:]) != self.shape:
            expected = ", ".join(map(str, self.shape))
            raise InputError(f"Expected channels-first input of shape (n, {expected}); got {(*maps.shape,)}.")
        pixels = (maps.flatten(2) - self.mean) / self.scale
        if self.taps is not None and self.tap_weights is not None:
            pixels = (pixels[:, :, self.taps] * self.tap_weights).sum(3)
        return pixels[:, :, self.gather].transpose(1, 2).flatten(2)

    def arrange(self, filters: np.ndarray) -> Tensor:
        """An estimator's (..., h × w × channels) filters, in the order of a view's entries."""
        by_pixel = filters.reshape(*filters.shape[:-1], -1, self.shape[0])[..., self._support, :]
        return torch.tensor(np.swapaxes(by_pixel, -1, -2).reshape(*filters.shape[:-1], -1))

    def standardise_by(self, mean: np.ndarray, scale: np.ndarray) -> None:
        self.mean.copy_(torch.tensor(mean)[:, None])
        self.scale.copy_(torch.tensor(scale)[:, None])


def _taps(matrix: sparse.csr_array) -> tuple[Tensor, Tensor]:
    """Each row's columns and values, padded with zero weights to one length."""
    counts = np.diff(matrix.indptr)
    used = np.arange(counts.max()) < counts[:, None]
    columns = np.zeros(used.shape, np.int64)
    columns[used] = matrix.indices
    weights = np.zeros(used.shape, np.float32)
    weights[used] = matrix.data
    return torch.from_numpy(columns), torch.from_numpy(weights)


def least_error(views: Tensor, decoded: Tensor, gaussian: bool) -> Tensor:
    """Eq. 18: each image's best orientation, given the visible inputs that its views' features decode to."""
    return ((decoded if gaussian else decoded.sigmoid()) - views).square().sum(2).argmin(1)


def pick(by_view: Tensor, s: Tensor) -> Tensor:
    """From (n, views, features), each image's row ``s``."""
    return by_view.gather(1, s[:, None, None].expand(-1, 1, by_view.shape[2]))[:, 0]
