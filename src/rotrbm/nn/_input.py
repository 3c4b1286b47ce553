"""The estimators' handling of shapes and types, as a module."""

import math

import torch
from torch import Tensor, nn

from .._errors import InputError


class ImageInput(nn.Module):
    """Brings images of a model's ``image_shape_`` to floating (n, channels, side, side).

    They may be channels-first, or in any layout that the estimator takes. uint8 is divided by 255.
    """

    unit: Tensor

    def __init__(self, image_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.image_shape = tuple(image_shape)
        self.register_buffer("unit", torch.ones(()), persistent=False)  # follows .to(), and so has the dtype

    def forward(self, images: Tensor) -> Tensor:
        maps = self._channels_first(images).to(self.unit.dtype)
        maps = maps / 255 if images.dtype == torch.uint8 else maps
        return _pad_to_square(maps) if len(self.image_shape) > 1 else maps

    def _channels_first(self, images: Tensor) -> Tensor:
        height, width, channels = (*self.image_shape, 1, 1)[:3]
        shape, sizes = tuple(images.shape[1:]), ((height, width), (width, height))
        if shape == (math.prod(self.image_shape),):
            return images.unflatten(1, (height, width, channels)).movedim(3, 1)
        if shape[:1] == (channels,) and shape[1:] in sizes:
            return images
        if shape[2:] == (channels,) and shape[:2] in sizes:
            return images.movedim(3, 1)
        if channels == 1 and shape in sizes:
            return images[:, None]
        raise InputError(
            f"The model was fitted on images of shape {self.image_shape}, but got a tensor of shape "
            f"{tuple(images.shape)}. Pass a batch of shape (n, {channels}, {height}, {width})."
        )

    def extra_repr(self) -> str:
        return f"image_shape={self.image_shape}"


def _pad_to_square(maps: Tensor) -> Tensor:
    """``geometry.pad_to_square``: the mean of the two most central placements on the border's median."""
    height, width = maps.shape[2:]
    if height == width:
        return maps
    edges = (maps[:, :, 0], maps[:, :, -1], maps[:, :, 1:-1, 0], maps[:, :, 1:-1, -1])
    border = torch.cat(edges, 2).sort(2).values
    middle = border.shape[2] // 2  # the count is even
    median = border[:, :, middle - 1 : middle + 1].mean(2)[:, :, None, None]
    rows, columns = max(width - height, 0), max(height - width, 0)
    first, second = (
        nn.functional.pad(
            maps - median, ((columns + a) // 2, (columns + b) // 2, (rows + a) // 2, (rows + b) // 2)
        )
        for a, b in ((0, 1), (1, 0))
    )
    return (first + second) / 2 + median
