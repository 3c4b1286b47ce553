"""What a comparison keeps in order to score a later plate."""

import os
from typing import Any, ClassVar

from .._errors import InputError
from . import _files
from ._adapting import Adapter
from ._base import ImageEstimator
from ._classifying.classifier import InvariantClassifier
from ._origin import steps_to_save
from ._schema import Optional, Tensor
from .protocols import Encoder


class Assay(ImageEstimator):
    """The way that a plate was read, encoded and scored. It is a `Comparison`'s ``assay``.

    Give it to `rotrbm.analysis.compare` as the model, and to `open_images` as ``like``. The later plate is
    scored against its own negative controls, and nothing is fitted to it.

    Attributes
    ----------
    model_ : fitted encoder or InvariantClassifier
    reading_ : dict
        How the images were read, if they came from files.
    selection_ : dict
        The reading options that chose among the objects, such as ``min_area``.
    design_ : dict
        The ``by``, ``control``, ``positive``, ``dose`` and ``unit`` of the comparison.
    scorer_, controls_ : dict
        The discriminant, and what the negative controls were like. They are absent unless it `scores`.
    """

    model_: Encoder | InvariantClassifier
    selection_: dict[str, Any]
    design_: dict[str, Any]
    scorer_: dict[str, Any]
    controls_: dict[str, Any]

    _schema: ClassVar = {
        "model_": ImageEstimator,
        "reading_": Optional(dict),
        "selection_": dict,
        "design_": dict,
        "scorer_": Optional(
            {
                "negative": Tensor(("features",)),
                "spread": Tensor(("features",)),
                "shift": Optional(Tensor(("features_and_ratios",))),
                "direction": Optional(Tensor(("features_and_ratios",))),
                "window": float,
                "by_share": bool,
            }
        ),
        "controls_": Optional(
            {
                "n_wells": int,
                "scatter": float,
                "measures": Tensor(("measures",)),
                "units": Tensor(("measures",)),
                "means": Tensor(("measures",)),
                "variances": Tensor(("measures",)),
            }
        ),
        "provenance_": Optional(list),
    }

    @property
    def encoder_(self) -> Encoder:
        return self.model_.encoder_ if isinstance(self.model_, InvariantClassifier) else self.model_

    @property
    def scores(self) -> bool:
        """Whether it was made with controls that worked. Otherwise it only reads and encodes."""
        return "scorer_" in vars(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the assay to one file, which ``rotrbm.load`` opens and ``rotrbm compare`` takes."""
        if isinstance(self.encoder_, Adapter) or not isinstance(self.encoder_, ImageEstimator):
            raise InputError(
                f"This assay cannot be saved, because its features come from {self.encoder_}: a model file "
                "holds no code, and nothing is pickled. Use one of rotrbm's own encoders."
            )
        record = self._record()
        record.fitted["provenance_"] = steps_to_save(self)
        _files.write(path, record)
