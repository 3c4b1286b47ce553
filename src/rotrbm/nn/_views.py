"""The views R_sᵀ x of images or feature maps, from gathers alone, so that they export and differentiate."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._errors import InputError
from ..backend import Backend
from ..geometry import Group, pixel_action


class Views(nn.Module):
    """Standardises (n, channels, h, w) by channel, and gives (n, views, channels × pixels seen)."""

    mean: Tensor
    scale: Tensor
    gather: Tensor
    taps: Tensor | None
    tap_weights: Tensor | None

    def __init__(self, group: Group, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.shape, (channels, height, width) = shape, shape
        plan = pixel_action(group, (height, width, 1), Backend()).plan
        self.n_views, self.width = len(group), channels * len(plan.support)
        self._support = plan.support
        self.register_buffer("mean", torch.zeros(channels, 1))
        self.register_buffer("scale", torch.ones(channels, 1))
        # The geometry follows from the settings, so it stays out of the state_dict.
        taps, weights = (None, None) if plan.interpolation is None else _taps(plan.interpolation)
        self.register_buffer("gather", torch.tensor(plan.gather), persistent=False)
        self.register_buffer("taps", taps, persistent=False)
        self.register_buffer("tap_weights", weights, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.ndim != 4 or tuple(maps.shape[1:]) != self.shape:
            expected = ", ".join(map(str, self.shape))
            raise InputError(
                f"Expected channels-first input of shape (n, {expected}); got {tuple(maps.shape)}."
            )
        pixels = (maps.flatten(2) - self.mean) / self.scale
        if self.taps is not None and self.tap_weights is not None:
            pixels = (pixels[:, :, self.taps] * self.tap_weights).sum(3)
        return pixels[:, :, self.gather].transpose(1, 2).flatten(2)

    def arrange(self, filters: np.ndarray) -> Tensor:
        """An estimator's (..., h × w × channels) filters, in the order of a view's entries."""
        by_pixel = filters.reshape(*filters.shape[:-1], -1, self.shape[0])[..., self._support, :]
        return torch.tensor(np.swapaxes(by_pixel, -1, -2).reshape(*filters.shape[:-1], -1))

    def standardise_by(self, mean: np.ndarray, scale: np.ndarray) -> None:
        self.mean.copy_(torch.tensor(mean)[:, None])
        self.scale.copy_(torch.tensor(scale)[:, None])


def _taps(matrix: sparse.csr_array) -> tuple[Tensor, Tensor]:
    """Each row's columns and values, padded with zero weights to one length."""
    counts = np.diff(matrix.indptr)
    used = np.arange(counts.max()) < counts[:, None]
    columns, weights = np.zeros(used.shape, np.int64), np.zeros(used.shape, np.float32)
    columns[used], weights[used] = matrix.indices, matrix.data
    return torch.from_numpy(columns), torch.from_numpy(weights)


def least_error(views: Tensor, decoded: Tensor, gaussian: bool) -> Tensor:
    """Eq. 18: each image's best orientation, given the visible inputs that its views' features decode to."""
    return ((decoded if gaussian else decoded.sigmoid()) - views).square().sum(2).argmin(1)


def pick(by_view: Tensor, s: Tensor) -> Tensor:
    """From (n, views, features), each image's row ``s``."""
    return by_view.gather(1, s[:, None, None].expand(-1, 1, by_view.shape[2]))[:, 0]
