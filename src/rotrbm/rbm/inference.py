"""Section V: an image's orientation is the one that reconstructs it best."""

from dataclasses import dataclass

from ..backend import Array
from .machine import Machine


@dataclass(frozen=True)
class Search:
    """A forward pass through every orientation, valid until the machine's next one.

    ``errors`` is (images, views). The other arrays have a row per image and view, image-major.
    """

    elements: Array
    views: Array
    hidden: Array
    residual: Array
    errors: Array


def reconstruction_errors(machine: Machine, images: Array) -> Search:
    """‖φ(x, r) − x‖² for every r, with all orientations in one matrix product each way."""
    backend, scratch = machine.backend, machine.scratch
    n, n_views = images.shape[0], machine.action.n_views
    elements = backend.xp.arange(n * n_views, device=backend.device) % n_views
    views = machine.action.views(images, scratch("views", n, n_views, machine.n_visible))
    views = views.reshape(n * n_views, -1)
    hidden = machine.hidden_mean(views, elements, scratch("hidden of views", n * n_views, machine.n_hidden))
    residual = machine.visible_mean(hidden, elements, scratch("residual", *views.shape))
    residual -= views
    return Search(elements, views, hidden, residual, backend.squared_norms(residual).reshape(n, n_views))


def dominant_orientation(machine: Machine, search: Search) -> Array:
    """Eq. 18: the orientation of least error."""
    return machine.backend.xp.argmin(search.errors, axis=1)


def orientation_posterior(machine: Machine, errors: Array) -> Array:
    """Eq. 18 relaxed: a softmax of the negative errors."""
    return machine.backend.softmax(-errors)


def choose_rows(machine: Machine, rows: Array, s: Array, out: Array | None = None) -> Array:
    """From an array with a row per image and view, the row of each image's orientation ``s``."""
    backend = machine.backend
    out = backend.zeros(s.shape[0], rows.shape[1]) if out is None else out
    first = backend.xp.arange(0, rows.shape[0], machine.action.n_views, device=backend.device)
    return backend.take(rows, first + s, 0, out)
