"""A fitted ``InvariantEncoder`` as a module."""

import torch
from torch import Tensor, nn

from ..encoding.network import Network
from ..estimators import InvariantEncoder
from ._input import ImageInput

_TRAINABLE = ("weights", "bias", "shape_axes", "texture_axes")
_UNUSED = ("templates", "pictures", "frequencies")


class EncoderModule(nn.Module):
    """Runs the estimator's own forward pass on tensors.

    The pooled layer and the final projections are parameters, since any values of theirs keep the
    features invariant. The rest are buffers.
    """

    def __init__(self, model: InvariantEncoder) -> None:
        super().__init__()
        network = model._network()
        self.input = ImageInput(model.image_shape_)
        self.preparation, self.recipe = network.preparation, network.recipe
        self._names = [name for name in network.arrays if name not in _UNUSED]
        for name in self._names:
            tensor = torch.tensor(network.arrays[name].copy())
            if name in _TRAINABLE:
                self.register_parameter(name, nn.Parameter(tensor))
            else:
                self.register_buffer(name, tensor)

    def forward(self, images: Tensor) -> Tensor:
        network = Network(self.preparation, self.recipe, {name: getattr(self, name) for name in self._names})
        return network.features(self.input(images).movedim(1, 3))
