"""An assay: made from one comparison, and used to score a later plate."""

from dataclasses import asdict
from typing import Any, NamedTuple, Self

from ..._errors import InputError
from ..._messages import option
from ...estimators import Assay, Encoder, InvariantClassifier, Precomputed, note_step, provenance_of, snapshot
from ...images import ImageSet
from ...tables import TableLike
from .drift import Controls, describe_controls
from .names import Columns, listed
from .replicates import Profiles, Replicates, find_replicates
from .scoring import Scorer
from .verdict import Verdict

#: Unlike the rest of reading, a model does not keep these, but they decide which cells a well's score is of.
_SELECTION = ("min_area", "max_area", "exclude_edge", "nuclei")


class Design(NamedTuple):
    """The arguments of `compare` that say what the columns of a plate map mean."""

    by: Columns | None
    unit: Columns | None = None
    control: str | None = None
    positive: str | None = None
    dose: str | None = None

    def completed(self, assay: Assay | None) -> Self:
        """Without ``by``, what is not given is as in the ``assay``. With it, only the control is."""
        if assay is None and self.by is None:
            raise InputError(f"Name the table's column of groups, as {option('by')}.")
        if assay is None:
            return self
        names = self._fields if self.by is None else ("control",)
        return self._replace(**{name: assay.design_[name] for name in names if getattr(self, name) is None})

    def replicates(
        self, assay: Assay | None, images: ImageSet, metadata: TableLike, key_column: str | None = None
    ) -> Replicates:
        """Join ``metadata`` to the images, by the `completed` design."""
        design = self.completed(assay)
        try:
            return find_replicates(images, metadata, *design, key_column)  # type: ignore[arg-type]
        except InputError as error:
            if design == self:
                raise
            cure = option("by") if self.by is None else option("control")
            raise InputError(
                f"{error} The assay gave {self.taken(assay)}; give {cure} to state this plate's own design."
            ) from error

    def taken(self, assay: Assay | None) -> str:
        """The options that the ``assay`` fills in, as they would be given."""
        filled = zip(self._fields, self, self.completed(assay), strict=True)
        words = {name: ",".join(listed(value)) for name, own, value in filled if own is None and value}
        return " ".join(option(name, value) for name, value in words.items())

    def plain(self) -> dict[str, Any]:
        """As JSON values. A control may have been given as a number."""
        columns = {name: getattr(self, name) for name in ("by", "unit")}
        words = {name: None if value is None else str(value) for name, value in self._asdict().items()}
        several = {name: listed(value) for name, value in columns.items() if isinstance(value, list | tuple)}
        return words | several


def make_assay(
    model: Encoder | InvariantClassifier,
    images: ImageSet,
    design: Design,
    verdict: Verdict,
    raw: Profiles,
    scorer: Scorer | None,
    seed: int,
) -> Assay | None:
    if isinstance(model, Precomputed):
        return None
    assay = Assay()
    assay.model_ = snapshot(model)
    assay.design_ = design.plain()
    given = images.reader.options.given() if images.has_files else {}
    assay.selection_ = {name: given[name] for name in _SELECTION if name in given}
    if reading := (images.settings.to_dict() if images.settings else vars(model).get("reading_")):
        # A slide's colour may be what its treatment did, so colours are matched only if that was asked for.
        assay.reading_ = reading | {"match_colours": bool(reading.get("match_colours"))}
    replicates = verdict.replicates
    # A discriminant between controls that have failed is noise, and must score no later plate.
    if scorer is not None and not replicates.all_failed:
        assay.scorer_ = {name: value for name, value in asdict(scorer).items() if value is not None}
        controls = describe_controls(replicates, raw, scorer, verdict.units, replicates.is_used)
        assay.controls_ = controls._asdict()
    note_step(assay, "analysis.compare", images, seed, provenance_of(model))
    return assay


def learned_by(assay: Assay | None, n_clusters: int | None) -> tuple[Scorer, Controls] | tuple[None, None]:
    """What the controls of an ``assay`` taught. With that, nothing is fitted to the new images."""
    if assay is None or not assay.scores:
        return None, None
    if n_clusters is not None:
        raise InputError(
            "An assay fits nothing to a later plate, so it makes no clusters; leave their number out."
        )
    return Scorer(**assay.scorer_), Controls(**assay.controls_)
