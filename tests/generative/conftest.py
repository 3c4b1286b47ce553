import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import rotrbm


class Tiny:
    """A model with random parameters, and its distribution written out from the energies alone."""

    def __init__(self, cls, side=2, hidden=3, spread=1.0, **settings):
        rng = np.random.default_rng(0)
        images = rng.random((9, side, side)) * (7 if settings.get("visible") == "gaussian" else 1)
        self.model = model = cls(hidden, n_iter=0, random_state=0, **settings).fit(images)
        for name in ("components_", "intercept_hidden_", "intercept_visible_"):
            setattr(model, name, np.float32(rng.normal(0, spread, getattr(model, name).shape)))
        self.side, self.turns = side, not isinstance(model, rotrbm.DominantRBM)
        self.pooled = isinstance(model, rotrbm.TransformationInvariantRBM)
        self.n_orientations = 4 if hasattr(model, "predict_angle") and not self.pooled else 1

    @property
    def states(self):
        return np.array(list(itertools.product([0.0, 1.0], repeat=self.side**2))).reshape(
            -1, self.side, self.side
        )

    def log_mass(self, images, s):
        """−F(x, s), for Bernoulli units."""
        model = self.model
        W = model.components_[s] if model.components_.ndim == 3 else model.components_
        b, c = (a[s] if a.ndim == 2 else a for a in (model.intercept_hidden_, model.intercept_visible_))
        views = [np.rot90(images, -k, (1, 2)).reshape(len(images), -1) for k in range(4)]
        x = views[s * self.turns]
        odds = sum(np.exp(view @ W.T + b) for view in (views if self.pooled else [x]))
        return x @ c + np.log1p(odds).sum(axis=1)

    def probabilities(self, s=None):
        """p(x | s) or p(x), of each of ``states``."""
        if s is None:
            return np.mean([self.probabilities(s) for s in range(self.n_orientations)], axis=0)
        mass = self.log_mass(self.states, s)
        return np.exp(mass - logsumexp(mass))

    def frequencies(self, images):
        numbers = images.reshape(len(images), -1) @ 2 ** np.arange(self.side**2)[::-1]
        return np.bincount(numbers.astype(int), minlength=2 ** (self.side**2)) / len(images)


@pytest.fixture
def tiny():
    return Tiny


@pytest.fixture(
    params=[
        (rotrbm.RBM, {}),
        (rotrbm.AugmentedRBM, {}),
        (rotrbm.DominantRBM, {}),
        (rotrbm.ExplicitRotationRBM, {}),
        (rotrbm.TransformationInvariantRBM, {}),
        (rotrbm.RotationInvariantRBM, {}),
        (rotrbm.RotationInvariantRBM, {"share_gradients": False}),
    ],
    ids=["rbm", "augmented", "dominant", "eri", "ti", "iri", "untied"],
)
def every_tiny(request):
    """Builds a ``Tiny`` of each kind of distribution."""
    cls, own = request.param
    return lambda **settings: Tiny(cls, **own, **settings)
