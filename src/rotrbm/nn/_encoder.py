"""A fitted ``InvariantEncoder`` as a module."""

import json
from dataclasses import asdict, replace

import torch
from torch import Tensor, nn

from ..encoder.prepare.locating import locate
from ..encoder.prepare.prepared import Batch
from ..encoder.prepare.scene import Scene
from ..encoder.recipe import PatchRecipe
from ..estimators import InvariantEncoder, network_of
from ._input import ImageInput

_UNUSED = ("templates", "pictures", "frequencies", "far")


@torch.library.custom_op("rotrbm::locate", mutates_args=())
def _locate(images: Tensor, settings: str) -> list[Tensor]:
    """Finding the objects labels connected pixels, which torch cannot do. As an operator it still exports."""
    scene, recipe = json.loads(settings)
    found = locate(Scene(**scene), PatchRecipe(**recipe), images.detach().cpu().float().numpy())
    return [torch.tensor(part, dtype=images.dtype, device=images.device).contiguous() for part in found]


@_locate.register_fake
def _shapes_of_locate(images: Tensor, settings: str) -> list[Tensor]:
    n, side, _, channels = images.shape
    return [
        images.new_empty(n, *shape) for shape in ([channels], [channels, 2], [channels], [side, side], [3])
    ]


class EncoderModule(nn.Module):
    """Runs the estimator's own forward pass on tensors.

    The RBMs' weights and the final projections are parameters, since any values of theirs keep the
    features invariant. The rest are buffers.
    """

    def __init__(self, model: InvariantEncoder) -> None:
        super().__init__()
        network = network_of(model)
        self.input = ImageInput(model.image_shape_)
        self._network = replace(network, arrays={})
        self._settings = json.dumps([model.preparation_, asdict(network.recipe)])
        trainable = [name for one in network.branches for name in (*one.trainable, f"{one.name}_axes")]
        self._names = [name for name in network.arrays if name not in _UNUSED]
        for name in self._names:
            tensor = torch.tensor(network.arrays[name].copy())
            if name in trainable:
                self.register_parameter(name, nn.Parameter(tensor))
            else:  # the shares follow from the recipe, and a released state_dict lacks them
                self.register_buffer(name, tensor, persistent=name != "shares")

    def forward(self, images: Tensor, scales: Tensor | None = None) -> Tensor:
        """``scales`` are those of ``read_images``. Without them, a typical training image's is assumed."""
        network = replace(self._network, arrays={name: getattr(self, name) for name in self._names})
        pixels = self.input(images).movedim(1, 3)
        relative, found = torch.ones_like(pixels[:, 0, 0, 0]), []
        if isinstance(scene := network.preparer.decided, Scene):
            found = _locate(pixels.detach(), self._settings)
            relative = relative if scales is None or scene.scale is None else scales.to(pixels) / scene.scale
        return network.encode(Batch(pixels, relative, tuple(found))).values
