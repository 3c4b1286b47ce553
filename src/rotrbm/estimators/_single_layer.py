"""What tells the seven RBMs apart, and one of them at work on images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..backend import Array, Backend
from ..geometry import Group, Pose, gradient_histogram, pixel_action, stationary_action, turn
from ..images import ImageSet
from ..rbm.machine import Machine, orientation_posterior, reconstruction_errors
from ..rbm.parameters import Layout, Parameters
from ..rbm.pooled import PooledMachine
from ..rbm.training import Orientation

Shape = tuple[int, int, int]  # height, width, channels
_VALUES_PER_CHUNK = 2**20


@dataclass(frozen=True)
class Variant:
    """One of the models."""

    #: Where an image's orientation comes from. ``GIVEN`` is by a histogram of its gradients.
    orientation: Orientation = Orientation.NONE
    group: Group = Group()  # noqa: RUF009 (it is frozen)
    #: Whether the orientations share one matrix of weights, and whether each has a hidden bias of its own.
    tied: bool = True
    own_hidden_bias: bool = False
    #: Whether images are turned upright. If not, each orientation has a visible bias of its own too.
    turns: bool = True

    @property
    def one_orientation(self) -> bool:
        """Whether all units share one orientation of an image, as in eq. 9."""
        return self.orientation in (Orientation.GIVEN, Orientation.INFERRED)

    @property
    def elements(self) -> list[int | None]:
        """The orientations that the model's distribution is a mixture of."""
        if self.one_orientation:
            return list(range(len(self.group)))
        return [0 if self.orientation is Orientation.RANDOM else None]

    def machine(
        self, shape: Shape, n_hidden: int, gaussian: bool, backend: Backend, variances: int
    ) -> Machine:
        """A machine for images of ``shape``, with all its parameters at 0."""
        views = len(self.group)
        pools = self.orientation is Orientation.POOLED
        action = (pixel_action if self.turns else stationary_action)(self.group, shape, backend)
        layout = Layout(
            weights=(1 if self.tied else views, n_hidden, action.n_visible),
            hidden_bias=(views if self.own_hidden_bias else 1, n_hidden),
            visible_bias=(1 if self.turns else views, action.n_inputs if pools else action.n_visible),
            variances=variances,
        )
        return (PooledMachine if pools else Machine)(action, Parameters(layout, backend), gaussian)


@dataclass(frozen=True)
class SingleLayer:
    """A machine that takes square images of ``shape``, standardised by ``mean`` and ``scale``."""

    variant: Variant
    machine: Machine
    shape: Shape
    mean: np.ndarray
    scale: np.ndarray

    @property
    def chunk_size(self) -> int:
        machine = self.machine
        per_image = machine.action.n_views * max(machine.n_visible, machine.n_hidden)
        return max(1, _VALUES_PER_CHUNK * (1 if machine.backend.on_host else 32) // per_image)

    def set_parameters(self, *values: np.ndarray) -> None:
        """Take W, b and c as the estimators publish them: W and c with an entry for every pixel."""
        for (target, pixels), value in zip(self._parameters(), values, strict=True):
            target[...] = self.machine.backend.asarray(value[..., pixels].reshape(target.shape))

    def get_parameters(self) -> list[np.ndarray]:
        """The inverse of ``set_parameters``. Pixels that the machine does not see get 0."""
        results = []
        for source, pixels in self._parameters():
            width = source.shape[-1] if isinstance(pixels, slice) else self.machine.action.n_inputs
            value = np.zeros((*source.shape[:-1], width), np.float32)
            value[..., pixels] = self.machine.backend.to_numpy(source)
            results.append(value[0] if len(value) == 1 else value)
        return results

    def to_rows(self, images: np.ndarray) -> np.ndarray:
        standard = (images - self.mean) / self.scale if self.machine.gaussian else images
        return standard.reshape(len(images), -1)

    def to_images(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(-1, *self.shape) * self.scale + self.mean

    def map(
        self, images: ImageSet, function: Callable[[slice, np.ndarray, Array], Array], label: str = ""
    ) -> np.ndarray:
        """Gather ``function(place, images, their rows on the device)`` over chunks."""
        backend = self.machine.backend

        def on_chunk(place: slice, chunk: np.ndarray) -> np.ndarray:
            return backend.to_numpy(function(place, chunk, backend.asarray(self.to_rows(chunk))))

        return images.map(on_chunk, self.chunk_size, label)

    def apply(
        self,
        images: ImageSet,
        function: Callable[[Machine, Array, Array | None], Array],
        angles: np.ndarray | None = None,
        label: str = "",
    ) -> np.ndarray:
        """Gather ``function(machine, upright visible vectors, orientations)``, at ``angles`` if known."""
        machine = self.machine
        known = None if angles is None else self.variant.group.nearest(angles)

        def on_chunk(place: slice, chunk: np.ndarray, rows: Array) -> Array:
            if known is not None:
                s = machine.backend.indices(known[place])
            elif self.variant.one_orientation:
                s = self.orientation_proba(chunk, rows).argmax(1)
            else:
                s = machine.repeated(self.variant.elements[0], len(chunk))
            return function(machine, machine.upright(rows, s), s)

        return self.map(images, on_chunk, label)

    def orientation_proba(self, images: np.ndarray, rows: Array) -> Array:
        machine = self.machine
        if self.variant.orientation is Orientation.GIVEN:
            return machine.backend.asarray(gradient_histogram(images, self.variant.group))
        if self.variant.orientation is Orientation.INFERRED:
            return orientation_posterior(machine, reconstruction_errors(machine, rows).errors)
        votes = machine.hidden_from(rows, None).reshape(len(rows), machine.n_pooled, -1).sum(2) + 1e-30
        return votes / votes.sum(1)[:, None]

    def pose(self, proba: np.ndarray) -> Pose:
        group = self.variant.group
        best = proba.argmax(axis=1)
        by_angle = proba.reshape(len(proba), -1, group.n_rotations).sum(axis=1)
        own = by_angle[np.arange(len(best)), best % group.n_rotations]
        by_angle[np.arange(len(best)), best % group.n_rotations] = 0
        return Pose(group.angles[best], np.clip(own - by_angle.max(axis=1), 0, 1), group.mirrored[best])

    def posed(self, visible: np.ndarray, elements: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Images of visible vectors, which are mirrored as ``elements`` are and then turned to ``angles``."""
        group = self.variant.group
        images = np.zeros((len(visible), *self.shape), np.float32)
        images.reshape(len(visible), -1)[:, self.machine.action.plan.support] = visible
        mirrored = group.mirrored[elements]
        images[mirrored] = images[mirrored][:, :, ::-1]
        return turn(images, angles if self.variant.turns else angles - group.angles[elements])

    def _parameters(self) -> list[tuple[Array, slice | np.ndarray]]:
        """W, b and c, each with the entries of its published form that it holds."""
        theta = self.machine.parameters
        seen = self.machine.action.plan.support
        visible = slice(None) if self.machine.pools else seen
        return [(theta.weights, seen), (theta.hidden_bias, slice(None)), (theta.visible_bias, visible)]


def features(machine: Machine, visible: Array, s: Array | None) -> Array:
    """Each hidden unit's chance of being on, in any of the orientations that it pools."""
    hidden = machine.hidden_from(visible, s)
    return hidden.reshape(len(visible), machine.n_pooled, -1).sum(1) if machine.pools else hidden
