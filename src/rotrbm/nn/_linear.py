"""The journal paper's proposed layer: one weight matrix, applied at every orientation."""

import math
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._checks import check_choice, check_count
from .._errors import InputError
from ..estimators import BaseRBM, layer_of
from ..geometry import Group
from ..rbm.training import Orientation
from ._views import Views, least_error, pick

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
        self.in_channels, self.size, self.out_features = int(in_channels), int(size), int(out_features)
        self.n_rotations, self.reflections = int(n_rotations), bool(reflections)
        self.orientation, self.visible = orientation, visible

        self.views = Views(
            Group(self.n_rotations, self.reflections), (self.in_channels, self.size, self.size)
        )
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
        (size, _, channels), group = parts.shape, parts.variant.group
        with torch.random.fork_rng(devices=[]):  # the random start is discarded, so it should cost no draws
            layer = cls(
                channels,
                size,
                len(model.components_),
                n_rotations=group.n_rotations,
                reflections=group.reflections,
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
        decoded = inputs.detach().sigmoid() @ self.weight.detach() + self.visible_bias
        return pick(inputs, least_error(views.detach(), decoded, self.visible == "gaussian"))

    def extra_repr(self) -> str:
        names = ("in_channels", "size", "out_features", "n_rotations", "reflections", "orientation")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
