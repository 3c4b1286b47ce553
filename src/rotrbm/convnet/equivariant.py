"""Convolution, normalisation and pooling that commute with quarter turns, and optionally with mirroring."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._checks import check_choice, check_count
from .._errors import InputError
from ..geometry import Group
from .sharing import QUARTER_TURNS, turned_filters


class RotationEquivariantConv2d(nn.Module):
    """A convolution that uses each filter at all four quarter turns: the weight sharing of eq. 13.

    With S orientations, it maps (n, in_channels × S, h, w) to (n, out_channels × S, h / stride, w / stride).
    The S maps of one filter lie side by side. Turning the picture turns each map and permutes those S,
    so a stack of such layers loses nothing, and `OrientationPool2d` then makes it invariant. Activations,
    and poolings whose windows tile the map, keep that exact.

    Parameters
    ----------
    in_channels, out_channels : int
        The numbers of filters, each of which has S maps.
    kernel_size : int
    stride : int, default=1
        The grid must be symmetric, so an odd stride needs an odd kernel and an even stride an even one,
        such as 4 with a stride of 2. The input's sides must be multiples of the stride.
    lifting : bool, default=False
        Whether this is a first layer, whose input is a plain picture, (n, in_channels, h, w).
    reflections : bool, default=False
        Also use each filter's mirror images, so that S is 8 and not 4.
    bias : bool, default=True
    device, dtype : optional
        As for any module.

    Attributes
    ----------
    weight : Parameter of shape (out_channels, in_channels, S or 1, kernel_size, kernel_size)
    bias : Parameter of shape (out_channels,), or None

    Examples
    --------
    >>> network = nn.Sequential(
    ...     RotationEquivariantConv2d(3, 8, 5, lifting=True), nn.ReLU(),
    ...     RotationEquivariantConv2d(8, 16, 3), OrientationPool2d(),
    ... )
    >>> pictures = torch.rand(2, 3, 12, 12)
    >>> torch.allclose(network(pictures.rot90(1, (2, 3))), network(pictures).rot90(1, (2, 3)), atol=1e-5)
    True
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        *,
        stride: int = 1,
        lifting: bool = False,
        reflections: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_count("in_channels", in_channels)
        check_count("out_channels", out_channels)
        check_count("kernel_size", kernel_size)
        check_count("stride", stride)
        check_choice("lifting", lifting, (False, True))
        if kernel_size < stride or (kernel_size - stride) % 2:
            raise InputError(
                f"A kernel of {kernel_size} with a stride of {stride} has a grid that a turn would shift. "
                "Make both odd or both even, and the kernel at least as large as the stride."
            )
        self.in_channels = int(in_channels)
        self.out_channels = int(out_channels)
        self.kernel_size = int(kernel_size)
        self.stride = int(stride)
        self.lifting = bool(lifting)
        self.group = _group(reflections)

        orientations = 1 if lifting else len(self.group)
        shape = (self.out_channels, self.in_channels, orientations, self.kernel_size, self.kernel_size)
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.bias = nn.Parameter(self.weight.new_empty(self.out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """He's start, which keeps the variance through a ReLU."""
        nn.init.normal_(self.weight, std=math.sqrt(2 / self.weight[0].numel()))
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[-2] % self.stride or maps.shape[-1] % self.stride:
            raise InputError(
                f"A stride of {self.stride} over {maps.shape[-2]} × {maps.shape[-1]} pixels has a grid that "
                "a turn would shift. Make both sides multiples of the stride."
            )
        filters = turned_filters(self.weight, self.group)
        bias = None if self.bias is None else self.bias.repeat_interleave(len(self.group))
        padding = (self.kernel_size - self.stride) // 2
        return functional.conv2d(maps, filters, bias, self.stride, padding)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, {self.kernel_size}, stride={self.stride}, "
            f"lifting={self.lifting}, reflections={self.group.reflections}"
        )


class RotationEquivariantBatchNorm2d(nn.BatchNorm3d):
    """Batch normalisation whose statistics, scale and shift are shared by the orientations of a filter.

    ``num_features`` is the number of filters. The other keywords are those of ``torch.nn.BatchNorm2d``.
    """

    def __init__(self, num_features: int, *, reflections: bool = False, **settings: Any) -> None:
        super().__init__(num_features, **settings)
        self.group = _group(reflections)

    def forward(self, maps: Tensor) -> Tensor:
        by_filter = maps.unflatten(1, (self.num_features, len(self.group)))
        return super().forward(by_filter).flatten(1, 2)


class OrientationPool2d(nn.Module):
    """Reduces each filter's orientations to one map, by their "max" or their "mean".

    It maps (n, filters × S, h, w) to (n, filters, h, w). The result turns as a plain picture does, so
    its mean over the pixels is invariant.
    """

    def __init__(self, reduction: str = "max", *, reflections: bool = False) -> None:
        super().__init__()
        check_choice("reduction", reduction, ("max", "mean"))
        self.reduction = reduction
        self.group = _group(reflections)

    def forward(self, maps: Tensor) -> Tensor:
        by_filter = maps.unflatten(1, (-1, len(self.group)))
        if self.reduction == "max":
            return by_filter.amax(dim=2)
        return by_filter.mean(dim=2)


def _group(reflections: bool) -> Group:
    check_choice("reflections", reflections, (False, True))
    return Group(QUARTER_TURNS, bool(reflections))
