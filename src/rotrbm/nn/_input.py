"""The estimators' handling of shapes and types, as a module."""

import math

import torch
from torch import Tensor, nn

from .._errors import InputError
from ..geometry import pad_to_square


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
        return pad_to_square(maps.movedim(1, 3)).movedim(3, 1) if len(self.image_shape) > 1 else maps

    def _channels_first(self, images: Tensor) -> Tensor:
        height, width, channels = (*self.image_shape, 1, 1)[:3]
        shape = tuple(images.shape[1:])
        sizes = ((height, width), (width, height))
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
