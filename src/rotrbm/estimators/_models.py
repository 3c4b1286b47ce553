"""The seven single-layer models. Each is a ``Variant``, and the settings that only it takes."""

import inspect
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

from numpy.typing import ArrayLike

from ..rbm.training import Hyperparameters, Orientation
from ._rbm import BaseRBM, RBMWithPose
from ._single_layer import Variant

Model = TypeVar("Model", bound=type[BaseRBM])

_JOURNAL = """M. V. Giuffrida and S. A. Tsaftaris, "Unsupervised Rotation Factorization in Restricted
Boltzmann Machines", IEEE Transactions on Image Processing, 2020."""
_POSTER = """M. V. Giuffrida and S. A. Tsaftaris, "Rotation-Invariant Restricted Boltzmann Machine Using
Shared Gradient Filters", ICANN, 2016."""
_SOHN = 'K. Sohn and H. Lee, "Learning Invariant Representations with Local Transformations", ICML, 2012.'
_EXAMPLE = """>>> import numpy as np
>>> images = np.random.default_rng(0).random((50, 8, 8))
>>> model = {}(16, n_iter=5, random_state=0).fit(images)
>>> turned = np.rot90(images, axes=(1, 2))
>>> bool(np.allclose(model.transform(turned), model.transform(images), atol=1e-5))
{}"""


def documented(reference: str, invariant: bool = False) -> Callable[[Model], Model]:
    """Complete a docstring with the sections of ``BaseRBM``'s, a reference and an example."""

    def complete(cls: Model) -> Model:
        if not (BaseRBM.__doc__ and cls.__doc__):  # python -OO
            return cls
        _, parameters, attributes = re.split(r"\n\n\w+\n-+\n", inspect.cleandoc(BaseRBM.__doc__))
        taken = [
            entry for entry in re.split(r"\n(?=\w)", parameters) if entry.split()[0] in cls().get_params()
        ]
        summary, _, own = inspect.cleandoc(cls.__doc__).partition("\n\nParameters\n----------\n")
        sections = {
            "Parameters": "\n".join([*taken, own]).rstrip(),
            "Attributes": attributes,
            "References": reference,
            "Examples": _EXAMPLE.format(cls.__name__, invariant),
        }
        headed = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items()]
        cls.__doc__ = "\n\n".join([summary, *headed])
        return cls

    return complete


@documented(_JOURNAL)
class RBM(BaseRBM):
    """A plain Restricted Boltzmann Machine (eqs. 1 to 8).

    It also takes flat rows of any width. ``RBM.paper()`` has the journal paper's settings.
    """

    _takes_any_rows = True


@documented(_JOURNAL)
@dataclass(eq=False, repr=False)
class AugmentedRBM(BaseRBM):
    """RBM+: a plain RBM that sees each image at a fresh one of S rotations in every epoch.

    Its features are not invariant.
    """

    _variant = Variant(Orientation.RANDOM)
    _: KW_ONLY
    n_rotations: int = 4


@documented(_POSTER)
class DominantRBM(RBMWithPose):
    """D-RBM: a separate RBM for each dominant gradient direction, on the images as they are.

    Its features are not invariant. ``components_`` and both intercepts have a leading axis of orientations.
    """

    _variant = Variant(Orientation.GIVEN, tied=False, own_hidden_bias=True, turns=False)


@documented(_POSTER, invariant=True)
@dataclass(eq=False, repr=False)
class OrientedRBM(RBMWithPose):
    """O-RBM: one RBM on images that are first turned back by their dominant gradient direction."""

    _variant = Variant(Orientation.GIVEN)
    _: KW_ONLY
    reflections: bool = False


@documented(_POSTER)
@dataclass(eq=False, repr=False)
class ExplicitRotationRBM(RBMWithPose):
    """ERI-RBM: E(v, h; s) = −hᵀ W⁽ˢ⁾ v − cᵀ v − b⁽ˢ⁾ᵀ h, with filter gradients shared between slices.

    ``intercept_hidden_`` has a row per orientation, which is why the features are nearly, not exactly,
    invariant.
    """

    _variant = Variant(Orientation.GIVEN, own_hidden_bias=True)
    _: KW_ONLY
    reflections: bool = False


@documented(_SOHN, invariant=True)
@dataclass(eq=False, repr=False)
class TransformationInvariantRBM(RBMWithPose):
    """TI-RBM: each hidden unit pools over its own rotations.

    The sparsity target applies to the pooled unit, which saturates without it. The model gives an image no
    single orientation, so ``predict_angle`` and ``align`` go by the share of all activation that each
    orientation gets.

    Parameters
    ----------
    sparsity : {"auto", "weights", "bias"}, default="auto"
        What the sparsity term moves. "weights" is Sohn and Lee's term, which moves the weights and the bias,
        and gives the better features; keep ``sparsity_weight`` from 1 to 3, since units die at 10. "bias" is
        the term of the other models and of ``paper()``. "auto" is "weights", except that a fit which resumes
        from a checkpoint keeps the term that it began with.
    """

    _variant = Variant(Orientation.POOLED)
    _: KW_ONLY
    reflections: bool = False
    sparsity_weight: float = 1.0
    sparsity: str = "auto"


@documented(_JOURNAL, invariant=True)
@dataclass(eq=False, repr=False)
class RotationInvariantRBM(RBMWithPose):
    """IRI-RBM: the rotation-invariant RBM that infers each image's orientation, by eq. 18.

    ``RotationInvariantRBM.paper()`` has the paper's settings. Each epoch's entry in ``history_`` also has
    ``change_probability`` and ``transitions`` (NaN and ``None`` if the epoch has no new search to compare),
    ``orientation_counts`` and ``orientation_balance`` (1 if they are even, 0 if one orientation has all).

    Parameters
    ----------
    kl_weight : float, default=0.0
        λ_r of eq. 19, which pulls the histogram of orientations towards ``orientation_prior``.
    orientation_prior : sequence of float, default=None
        One weight per orientation; uniform by default.
    inference : {"lazy", "every_step"}, default="lazy"
        "lazy" searches for orientations in ever fewer epochs as they settle, and reuses them in between.
        Eq. 19 acts in the epochs that search.
    corners : {"auto", "keep"}, default="auto"
        "auto" trains without the pixels outside the inscribed disc if they are blank, holding under 0.2% of
        all intensity. That saves a fifth of the work, and their weights are 0. It applies to Bernoulli units
        and 1, 2 or 4 rotations.
    share_gradients : bool, default=True
        False is the paper's ablation: each orientation's slice learns from its own images alone, and the
        features are no longer invariant.
    """

    _variant = Variant(Orientation.INFERRED)
    _: KW_ONLY
    reflections: bool = False
    kl_weight: float = Hyperparameters.kl_weight
    orientation_prior: ArrayLike | None = None
    inference: str = Hyperparameters.inference
    corners: str = "auto"
    share_gradients: bool = True


#: By their names on the command line.
SINGLE_LAYER: dict[str, type[BaseRBM]] = {
    "iri": RotationInvariantRBM,
    "ti": TransformationInvariantRBM,
    "eri": ExplicitRotationRBM,
    "oriented": OrientedRBM,
    "dominant": DominantRBM,
    "augmented": AugmentedRBM,
    "rbm": RBM,
}
