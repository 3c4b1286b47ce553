"""A fitted ``InvariantEncoder`` as a module."""

import json
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ..encoder.network import preparer_from, recipe_from
from ..encoder.prepare.prepared import Batch, Preparer
from ..estimators import ObjectEncoder, network_of
from ._input import ImageInput

_UNUSED = ("templates", "pictures", "frequencies", "frame_frequencies", "far")


def _preparer(settings: str) -> Preparer:
    levels, recipe = json.loads(settings)
    return preparer_from(levels, recipe_from(recipe))


@torch.library.custom_op("rotrbm::locate", mutates_args=())
def _locate(images: Tensor, settings: str) -> list[Tensor]:
    """Finding the objects labels connected pixels, which torch cannot do. As an operator it still exports."""
    found = _preparer(settings).locate(images.detach().cpu().float().numpy())
    return [torch.tensor(part, dtype=images.dtype, device=images.device).contiguous() for part in found]


@_locate.register_fake
def _shapes_of_locate(images: Tensor, settings: str) -> list[Tensor]:
    preparer = _preparer(settings)
    side = preparer.levels.side
    blank = np.zeros((1, side, side, len(preparer.levels.gain)), np.float32)
    return [images.new_empty(images.shape[0], *part.shape[1:]) for part in preparer.locate(blank)]


class EncoderModule(nn.Module):
    """Runs the estimator's own forward pass on tensors.

    The RBMs' weights and the final projections are parameters, since any values of theirs keep the
    features invariant. The rest are buffers.
    """

    def __init__(self, model: ObjectEncoder) -> None:
        super().__init__()
        network = network_of(model)
        self.input = ImageInput(model.image_shape_)
        self._network = replace(network, arrays={})
        self._settings = json.dumps([model.preparation_, model.recipe_])
        trainable = [f"{branch.name}_axes" for branch in network.recipe.branches]
        trainable += [branch.prefix + name for branch in network.recipe.branches for name in branch.trainable]
        self._names = [name for name in network.arrays if name not in _UNUSED]
        for name in self._names:
            tensor = torch.tensor(network.arrays[name].copy())
            if name in trainable:
                self.register_parameter(name, nn.Parameter(tensor))
            else:  # an earlier recipe's shares are not learned, and its released state_dict lacks them
                self.register_buffer(name, tensor, persistent=name != "shares" or name in model.layers_)

    def forward(self, images: Tensor, scales: Tensor | None = None) -> Tensor:
        """``scales`` are those of ``read_images``. Without them, a typical training image's is assumed."""
        network = replace(self._network, arrays={name: getattr(self, name) for name in self._names})
        pixels = self.input(images).movedim(1, 3)
        usual_scale = network.preparer.levels.scale
        relative = torch.ones_like(pixels[:, 0, 0, 0])
        if scales is not None and usual_scale is not None:
            relative = scales.to(pixels) / usual_scale
        found = _locate(pixels.detach(), self._settings) if network.recipe.version > 1 else []
        return network.encode(Batch(pixels, relative, tuple(found))).values
