"""The hidden inputs of the models that are not exactly invariant, or that go by a gradient histogram."""

import torch
from torch import Tensor, nn

from ..estimators import BaseRBM, layer_of
from ..geometry import Group
from ..rbm.training import Orientation
from ._histogram import DominantDirection
from ._views import Views, least_error, pick


class SlicedLinear(nn.Module):
    """W_s x + b_s at the orientation that ``model`` gives each image.

    ``weight`` and ``bias`` have a leading axis of orientations, of length 1 where those share them.
    """

    visible_bias: Tensor

    def __init__(self, model: BaseRBM) -> None:
        super().__init__()
        layer = layer_of(model)
        (height, width, channels), variant = layer.shape, layer.variant
        self.views = Views(variant.group if variant.turns else Group(), (channels, height, width))
        self.views.standardise_by(model.pixel_mean_, model.pixel_scale_)
        n_hidden = model.components_.shape[-2]
        self.weight = nn.Parameter(
            self.views.arrange(model.components_).reshape(-1, n_hidden, self.views.width)
        )
        self.bias = nn.Parameter(torch.tensor(model.intercept_hidden_).reshape(-1, n_hidden))
        self.register_buffer("visible_bias", self.views.arrange(model.intercept_visible_))
        self.gaussian, self.infers = model.visible == "gaussian", variant.orientation is Orientation.INFERRED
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
        decoded = (
            torch.einsum("nsh,shv->nsv", inputs.detach().sigmoid(), self.weight.detach()) + self.visible_bias
        )
        return pick(inputs, least_error(views.detach(), decoded, self.gaussian))
