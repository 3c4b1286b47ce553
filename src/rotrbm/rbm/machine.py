"""The RBM of eq. 9 given each image's orientation, and Section V's inference of that orientation."""

from dataclasses import dataclass

from ..backend import Array, Noise, Workspace
from ..geometry import Action
from .parameters import Parameters


class Machine:
    """Conditionals and free energy of upright views.

    ``s`` holds each row's orientation. It may be ``None`` if orientations share all of Θ. Gaussian
    visible units have unit variance; the estimator standardises the pixels.
    """

    pools = False

    def __init__(self, action: Action, parameters: Parameters, gaussian: bool) -> None:
        self.action = action
        self.parameters = parameters
        self.gaussian = gaussian
        self.backend = action.backend
        self.scratch = Workspace(self.backend)
        _, self.n_hidden, self.n_visible = parameters.layout.weights
        #: How many rows one visible vector presents to the weights.
        self.n_pooled = action.n_views if self.pools else 1
        #: The length of a visible vector. It differs from a row's only if units pool.
        self.n_units = parameters.layout.visible_bias[1]

    def expand(self, visible: Array, out: Array) -> Array:
        """The rows that visible vectors present to the weights."""
        out[...] = visible
        return out

    def fold(self, rows: Array, out: Array | None = None) -> Array:
        """The adjoint of ``expand``. The result may be ``rows`` itself."""
        return rows

    def hidden_input(self, rows: Array, s: Array | None, out: Array | None = None) -> Array:
        """xᵀ W_s + b."""
        out = self._room(out, rows.shape[0], self.n_hidden)
        return self.backend.affine(rows, self.parameters.weights.mT, self.parameters.hidden_bias, s, out)

    def hidden_mean(self, rows: Array, s: Array | None, out: Array | None = None) -> Array:
        """Eqs. 6 and 11: p(h = 1 | x, r) = σ(xᵀ W_s + b)."""
        out = self._room(out, rows.shape[0], self.n_hidden)
        return self.backend.logistic(rows, self.parameters.weights.mT, self.parameters.hidden_bias, s, out)

    def activate_hidden(self, inputs: Array) -> Array:
        """Overwrite hidden inputs with the units' means."""
        return self.backend.sigmoid(inputs)

    def visible_input(self, hidden: Array, s: Array | None, out: Array) -> Array:
        """W_s h + c."""
        return self.backend.affine(hidden, self.parameters.weights, self.parameters.visible_bias, s, out)

    def visible_mean(self, hidden: Array, s: Array | None, out: Array | None = None) -> Array:
        """Eqs. 7 and 12: the mean of x given h and r is σ(W_s h + c), or for Gaussian units W_s h + c."""
        out = self._room(out, hidden.shape[0] // self.n_pooled, self.n_units)
        if self.gaussian or self.pools:
            return self.activate_visible(self.visible_input(hidden, s, out))
        return self.backend.logistic(hidden, self.parameters.weights, self.parameters.visible_bias, s, out)

    def activate_visible(self, inputs: Array) -> Array:
        """Overwrite visible inputs with the units' means."""
        return inputs if self.gaussian else self.backend.sigmoid(inputs)

    def sample_hidden(self, mean: Array, noise: Noise, out: Array | None = None) -> Array:
        return noise.bernoulli(mean, self._room(out, *mean.shape))

    def sample_visible(self, mean: Array, noise: Noise) -> Array:
        """Overwrite ``mean`` with a sample."""
        draw = self.scratch("visible noise", *mean.shape)
        if self.gaussian:
            mean += noise.normal(draw)
            return mean
        return self.backend.lib.less(noise.uniform(draw), mean, out=mean)

    def inputs_from(self, visible: Array, s: Array | None, out: Array | None = None) -> Array:
        """The hidden inputs of visible vectors, rather than of rows."""
        rows = self.scratch("expanded", visible.shape[0] * self.n_pooled, self.n_visible)
        return self.hidden_input(self.expand(visible, rows), s, out)

    def hidden_from(self, visible: Array, s: Array | None) -> Array:
        """The hidden means of visible vectors, rather than of rows."""
        rows = self.scratch("expanded", visible.shape[0] * self.n_pooled, self.n_visible)
        return self.hidden_mean(self.expand(visible, rows), s)

    def reconstruct(self, visible: Array, s: Array | None) -> Array:
        """φ(x, r) of Section V: eq. 12 of eq. 11."""
        return self.visible_mean(self.hidden_from(visible, s), s)

    def free_energy(self, visible: Array, s: Array | None) -> Array:
        """−log Σ_h exp(−E(x, h, r)), for E of eq. 9."""
        inputs = self.inputs_from(visible, s)
        return self.visible_energy(visible, self.visible_bias(s)) - self.log_hidden_sum(inputs)

    def visible_energy(self, visible: Array, bias: Array) -> Array:
        """The terms of the energy that hold no hidden unit."""
        if self.gaussian:
            return self.backend.squared_norms(visible - bias) / 2
        return -(visible * bias).sum(1)

    def visible_bias(self, s: Array | None) -> Array:
        """c for each row, or one row of it if orientations share it."""
        bias = self.parameters.visible_bias
        return bias if bias.shape[0] == 1 else bias[s]

    def hidden_bias_term(self, hidden: Array, s: Array | None) -> Array:
        """bᵀh for each visible vector."""
        terms = self.backend.rows_of(self.parameters.hidden_bias, s, self.scratch("terms", *hidden.shape))
        terms *= hidden
        return terms.reshape(-1, self.n_pooled * self.n_hidden).sum(1)

    def log_hidden_sum(self, inputs: Array) -> Array:
        """log Σ_h exp(hᵀ inputs), for each visible vector."""
        return self.backend.softplus(inputs).sum(1)

    def upright(self, images: Array, s: Array | None) -> Array:
        """The visible vectors of flat images."""
        return images if s is None else self.action.view(images, s)

    def oriented(self, visible: Array, s: Array | None) -> Array:
        """Turn upright visible vectors to their orientations."""
        if s is None:
            return visible
        placed = self.action.place(visible, s)
        return placed if self.gaussian else placed.clip(0, 1)

    def repeated(self, element: int | None, n: int) -> Array | None:
        """``s`` for ``n`` rows of one orientation."""
        return None if element is None else self.backend.indices([element] * n)

    def _room(self, out: Array | None, *shape: int) -> Array:
        return self.backend.zeros(*shape) if out is None else out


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
    n = images.shape[0]
    n_views = machine.action.n_views
    elements = machine.backend.arange(n * n_views) % n_views
    views = machine.action.views(images, machine.scratch("views", n, n_views, machine.n_visible))
    views = views.reshape(n * n_views, -1)
    hidden = machine.hidden_mean(views, elements, machine.scratch("of views", n * n_views, machine.n_hidden))
    residual = machine.visible_mean(hidden, elements, machine.scratch("residual", *views.shape))
    errors = machine.backend.subtract(residual, views, residual).reshape(n, n_views)
    return Search(elements, views, hidden, residual, errors)


def dominant_orientation(search: Search) -> Array:
    """Eq. 18: the orientation of least error."""
    return search.errors.argmin(1)


def orientation_posterior(machine: Machine, errors: Array) -> Array:
    """Eq. 18 relaxed: a softmax of the negative errors."""
    return machine.backend.softmax(-errors)
