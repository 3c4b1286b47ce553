"""A group of orientations, and its matrices R_s: the views of images, and the adjoint that maps them back."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from ..backend import Array, Backend, Workspace
from .frame import centred_grid, disc


@dataclass(frozen=True)
class Group:
    """S equally spaced rotations and, optionally, their mirror images.

    Element ``m * S + s`` mirrors left to right if ``m`` is 1, then turns by ``360 s / S`` degrees.
    """

    n_rotations: int = 1
    reflections: bool = False

    def __len__(self) -> int:
        return self.n_rotations * (2 if self.reflections else 1)

    @property
    def angles(self) -> np.ndarray:
        return np.arange(len(self)) % self.n_rotations * (360 / self.n_rotations)

    @property
    def mirrored(self) -> np.ndarray:
        return np.arange(len(self)) >= self.n_rotations

    @property
    def period(self) -> int:
        """The number of steps between two elements that differ by quarter turns alone."""
        return self.n_rotations // math.gcd(self.n_rotations, 4)

    @property
    def exact(self) -> bool:
        """Whether every element only permutes pixels."""
        return self.period == 1

    def nearest(self, angles: np.ndarray) -> np.ndarray:
        """The unmirrored element closest to each angle."""
        return np.floor(np.asarray(angles) * self.n_rotations / 360 + 0.5).astype(np.int64) % self.n_rotations


@dataclass(frozen=True)
class ViewPlan:
    """View ``g`` of a flat image ``x`` is ``(interpolation @ x)[gather[g]]``.

    Only the views within one ``Group.period`` are interpolated. The others permute those, which is
    cheaper and keeps quarter turns and mirrors exact. ``support`` lists the entries that a view keeps.
    """

    n_inputs: int
    support: np.ndarray
    interpolation: sparse.csr_array | None
    gather: np.ndarray


class Action:
    """Applies a plan on one back end. View ``g`` is R_gᵀ x: the image turned back by element ``g``."""

    def __init__(self, plan: ViewPlan, backend: Backend) -> None:
        self.plan = plan
        self.backend = backend
        self.n_views, self.n_visible = plan.gather.shape
        self.n_inputs = plan.n_inputs
        self._scratch = Workspace(backend)
        self._gather = backend.indices(plan.gather)
        self._width = plan.n_inputs
        self._forward = self._backward = None
        if plan.interpolation is not None:
            self._width = plan.interpolation.shape[0]
            self._forward = backend.sparse(plan.interpolation)
            self._backward = backend.sparse(plan.interpolation.T.tocsr())
        # Each row of `gather` permutes one block of the interpolated image, so its inverse is a gather too.
        self._inverse = backend.indices(np.argsort(plan.gather, axis=1))
        self._block_start = plan.gather.min(axis=1).tolist()

    def views(self, x: Array, out: Array | None = None) -> Array:
        """Every view of each row of ``x``: (n, inputs) to (n, views, visible)."""
        n = x.shape[0]
        out = self.backend.zeros(n, self.n_views, self.n_visible) if out is None else out
        self.backend.take(self._interpolate(x), self._gather.reshape(-1), 1, out.reshape(n, -1))
        return out

    def view(self, x: Array, elements: Array, out: Array | None = None) -> Array:
        """One chosen view of each row of ``x``: (n, inputs) to (n, visible)."""
        backend = self.backend
        n = x.shape[0]
        out = backend.zeros(n, self.n_visible) if out is None else out
        if self.n_views == 1:
            out[...] = x
            return out
        where = self._scratch("where", n, self.n_visible, dtype=backend.xp.int64)
        backend.take(self._gather, elements, 0, where)
        where += backend.arange(n)[:, None] * self._width
        backend.take(self._interpolate(x).reshape(-1), where.reshape(-1), 0, out.reshape(-1))
        return out

    def adjoint(self, views: Array, out: Array | None = None) -> Array:
        """Σ_g R_g views[:, g]: (n, views, visible) to (n, inputs)."""
        backend = self.backend
        n = views.shape[0]
        out = backend.zeros(n, self.n_inputs) if out is None else out
        total = out if self._backward is None else self._scratch("total", n, self._width)
        total[...] = 0
        part = self._scratch("part", n, self.n_visible)
        for g, start in enumerate(self._block_start):
            backend.take(views.reshape(n, -1), self._inverse[g] + g * self.n_visible, 1, part)
            total[:, start : start + self.n_visible] += part
        return out if self._backward is None else backend.apply_sparse(self._backward, total, out)

    def place(self, view: Array, elements: Array) -> Array:
        """R_g view, with each row's own ``g``: the adjoint of ``view``."""
        chosen = elements[:, None] == self.backend.arange(self.n_views)
        return self.adjoint(chosen[:, :, None] * view[:, None, :])

    def restricted(self, kept: np.ndarray) -> "Action":
        """The same permutations, on images cut to ``kept``: sorted entries that turn into each other."""
        gather = np.searchsorted(kept, self.plan.gather[:, kept])
        return Action(ViewPlan(len(kept), np.arange(len(kept)), None, gather), self.backend)

    def _interpolate(self, x: Array) -> Array:
        if self._forward is None:
            return x
        return self.backend.apply_sparse(self._forward, x, self._scratch("bases", x.shape[0], self._width))


def pixel_action(group: Group, shape: tuple[int, int, int], backend: Backend) -> Action:
    """The action of ``group`` on flattened images of ``shape`` (side, side, channels)."""
    return Action(_pixel_plan(group, shape), backend)


def stationary_action(group: Group, shape: tuple[int, int, int], backend: Backend) -> Action:
    """Orientations that only label images: every view is the image itself."""
    pixels = np.arange(np.prod(shape))
    return Action(ViewPlan(len(pixels), pixels, None, np.tile(pixels, (len(group), 1))), backend)


@lru_cache(maxsize=8)
def _pixel_plan(group: Group, shape: tuple[int, int, int]) -> ViewPlan:
    height, width, channels = shape
    # Corners leave the frame at other angles than quarter turns, so those groups keep to the disc.
    inside = np.ones((height, width), bool) if group.exact else disc(height)
    kept = np.broadcast_to(inside[:, :, None], shape)
    n_visible = int(kept.sum())
    position = np.zeros(shape, np.int64)
    position[kept] = np.arange(n_visible)

    gather = []
    for g, mirrored in enumerate(group.mirrored):
        steps, base = divmod(g % group.n_rotations, group.period)
        moved = np.rot90(position, -steps * 4 * group.period // group.n_rotations)
        gather.append(base * n_visible + (moved[:, ::-1] if mirrored else moved)[kept])

    interpolation = None
    if not group.exact:
        turns = sparse.vstack([_turn_back(inside, angle) for angle in group.angles[: group.period]])
        by_channel = sparse.kron(turns, sparse.eye_array(channels), "csr")
        interpolation = sparse.csr_array(by_channel, dtype=np.float32)
    return ViewPlan(height * width * channels, np.flatnonzero(kept), interpolation, np.stack(gather))


def _turn_back(inside: np.ndarray, angle: float) -> sparse.csr_array:
    """The matrix that turns an image by ``-angle`` and keeps the pixels in ``inside``.

    Its kernel is the quadratic B-spline, whose variance is the same at every sub-pixel offset. All views,
    the unturned one too, are then equally soft. An interpolating kernel would leave the quarter turns
    sharper than the rest, and eq. 18 would favour one kind.
    """
    side = len(inside)
    source = centred_grid(side)[inside] * np.exp(1j * np.radians(angle))
    rows, row_weights = _spline_taps((side - 1) / 2 - source.imag, side)
    columns, column_weights = _spline_taps((side - 1) / 2 + source.real, side)
    weights = row_weights[:, :, None] * column_weights[:, None, :]
    pixels = rows[:, :, None] * side + columns[:, None, :]
    outputs = np.repeat(np.arange(len(source)), 9)
    return sparse.csr_array((weights.ravel(), (outputs, pixels.ravel())), shape=(len(source), side * side))


def _spline_taps(position: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    nearest = np.rint(position)
    offset = position - nearest
    weights = np.stack([(0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2], axis=1)
    return np.clip(nearest.astype(np.int64)[:, None] + np.arange(-1, 2), 0, side - 1), weights
