"""A fitted ``InvariantEncoder`` as a module."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from ..estimators import InvariantEncoder, network_of
from ._input import ImageInput

_UNUSED = ("templates", "pictures", "frequencies")


class EncoderModule(nn.Module):
    """Runs the estimator's own forward pass on tensors.

    The pooled layer and the final projections are parameters, since any values of theirs keep the
    features invariant. The rest are buffers.
    """

    def __init__(self, model: InvariantEncoder) -> None:
        super().__init__()
        network = network_of(model)
        self.input = ImageInput(model.image_shape_)
        self._network = replace(network, arrays={})
        trainable = [name for one in network.branches for name in (*one.trainable, f"{one.name}_axes")]
        self._names = [name for name in network.arrays if name not in _UNUSED]
        for name in self._names:
            tensor = torch.tensor(network.arrays[name].copy())
            if name in trainable:
                self.register_parameter(name, nn.Parameter(tensor))
            else:
                self.register_buffer(name, tensor)

    def forward(self, images: Tensor) -> Tensor:
        network = replace(self._network, arrays={name: getattr(self, name) for name in self._names})
        return network.encode(self.input(images).movedim(1, 3)).values
