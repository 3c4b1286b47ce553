"""The steps of `Layers` in torch, for training."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .equivariant import RotationEquivariantConv2d

_EPSILON = 1e-5


class TrainableLayers(nn.Module):
    """Makes each layer when the network first asks for it, so run the network once before training it.

    With ``normalised``, a batch normalisation follows each convolution. `weights` folds it in.
    """

    def __init__(self, reflections: bool = False, normalised: bool = False) -> None:
        super().__init__()
        self.reflections = reflections
        self.normalised = normalised
        self.convolutions = nn.ModuleDict()
        self.norms = nn.ModuleDict()
        self._orientations = 8 if reflections else 4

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
        pooled: bool = False,
    ) -> Tensor:
        if name not in self.convolutions:
            orientations = 1 if lifting else self._orientations
            self.convolutions[name] = RotationEquivariantConv2d(
                maps.shape[1] // orientations,
                filters,
                kernel,
                stride=stride,
                lifting=lifting,
                reflections=self.reflections,
                bias=not self.normalised,
                device=maps.device,
            )
            if self.normalised:
                self.norms[name] = _Normalisation(filters, self._orientations).to(maps.device)
        maps = self.convolutions[name](maps)
        # The later steps never swap two values, so pooling first gives the same with a quarter of the work.
        if pooled:
            maps = self.pool(maps)
        if self.normalised:
            maps = self.norms[name](maps)
        return maps.relu_() if activate else maps

    def pool(self, maps: Tensor) -> Tensor:
        return functional.max_pool2d(maps, 2)

    def enlarge(self, maps: Tensor) -> Tensor:
        return functional.interpolate(maps, scale_factor=2)

    @torch.no_grad()
    def weights(self) -> dict[str, np.ndarray]:
        """What `FixedLayers` runs the network from."""
        tensors: dict[str, Tensor] = {}
        for name, layer in self.convolutions.items():
            weight: Tensor = layer.get_parameter("weight")
            if self.normalised:
                weight, bias = cast(_Normalisation, self.norms[name]).folded(weight)
            else:
                bias = layer.get_parameter("bias")
            tensors |= {f"{name}.weight": weight, f"{name}.bias": bias}
        return {name: value.numpy(force=True).copy() for name, value in tensors.items()}


class _Normalisation(nn.Module):
    """Batch normalisation of each map by itself, with a positive gain and a shift for each filter.

    That is much faster than `RotationEquivariantBatchNorm2d`. If the images come at random turns, all the
    orientations of a filter have the same statistics, and `folded` shares them exactly.
    """

    def __init__(self, filters: int, orientations: int) -> None:
        super().__init__()
        self.orientations = orientations
        self.log_gain = nn.Parameter(torch.zeros(filters))
        self.shift = nn.Parameter(torch.zeros(filters))
        self.mean = nn.Buffer(torch.zeros(filters * orientations))
        self.variance = nn.Buffer(torch.ones(filters * orientations))

    def forward(self, maps: Tensor) -> Tensor:
        gain = self.log_gain.exp().repeat_interleave(self.orientations)
        shift = self.shift.repeat_interleave(self.orientations)
        return functional.batch_norm(maps, self.mean, self.variance, gain, shift, True, eps=_EPSILON)

    def folded(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias of the one convolution that does both steps."""
        mean = self.mean.view(-1, self.orientations).mean(dim=1)
        variance = self.variance.view(-1, self.orientations).mean(dim=1)
        scale = self.log_gain.exp() / (variance + _EPSILON).sqrt()
        return weight * scale.view(-1, 1, 1, 1, 1), self.shift - scale * mean
