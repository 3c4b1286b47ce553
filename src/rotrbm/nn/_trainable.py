"""The steps of `convnet.Layers` in torch, for training."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from ._equivariant import RotationEquivariantConv2d


class TrainableLayers(nn.ModuleDict):
    """Makes each layer when the network first asks for it, so run the network once before training it."""

    def __init__(self, reflections: bool = False) -> None:
        super().__init__()
        self.reflections = reflections

    def convolve(
        self,
        name: str,
        maps: Tensor,
        filters: int,
        *,
        kernel: int = 3,
        stride: int = 1,
        lifting: bool = False,
        activate: bool = True,
    ) -> Tensor:
        if name not in self:
            orientations = 1 if lifting else (8 if self.reflections else 4)
            self[name] = RotationEquivariantConv2d(
                maps.shape[1] // orientations,
                filters,
                kernel,
                stride=stride,
                lifting=lifting,
                reflections=self.reflections,
                device=maps.device,
            )
        maps = self[name](maps)
        return maps.relu_() if activate else maps

    def pool(self, maps: Tensor) -> Tensor:
        return functional.max_pool2d(maps, 2)

    def enlarge(self, maps: Tensor) -> Tensor:
        return functional.interpolate(maps, scale_factor=2)

    def weights(self) -> dict[str, np.ndarray]:
        """What `convnet.FixedLayers` runs the network from."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}
