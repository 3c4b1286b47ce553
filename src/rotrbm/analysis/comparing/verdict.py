"""What a comparison found, in plain words."""

import itertools
import math
from dataclasses import dataclass, field

import pandas as pd

from ..._messages import some
from ..measuring.measurements import in_words
from .contrasts import LEVEL, Contrast, Difference
from .curves import Curve
from .replicates import Replicates

_MOST_NAMED = 3
_MOST_GROUPS = 24
#: The words for a replicate that are trusted to take an s. Any other may be any heading of the user's.
_USUAL_NOUNS = (
    "field well folder stack outline image slide plate sample animal patient donor subject specimen"
)
#: The Z′ from which an assay is commonly taken to be fit for screening.
_GOOD_Z_PRIME = 0.5


@dataclass(frozen=True)
class Verdict:
    """The findings of a comparison, and their sentences."""

    replicates: Replicates
    contrasts: list[Contrast]
    overall: Difference | None
    curves: dict[tuple[str, str], Curve] = field(default_factory=dict)
    #: Of the plates that passed.
    quality: pd.DataFrame | None = None
    #: Each replicate's ``z``, ``hit``, ``rank`` and ``q``.
    hits: pd.DataFrame | None = None
    #: Each measure's unit, and for each that is the share of a cluster or a class, what its images are like.
    units: dict[str, str] = field(default_factory=dict)
    shares: dict[str, str] = field(default_factory=dict)
    fields: pd.DataFrame | None = None
    carriers: pd.DataFrame | None = None

    @property
    def things(self) -> str:
        return self.replicates.things

    @property
    def is_scored(self) -> bool:
        return any(one.measure == "score" for contrast in self.contrasts[:1] for one in contrast.measures)

    @property
    def nouns(self) -> str:
        noun = self.replicates.noun.lower()
        if noun in _USUAL_NOUNS.split():
            return f"{noun}s"
        return {"mouse": "mice", "dish": "dishes"}.get(noun, "replicates")

    @property
    def p(self) -> float:
        """The smallest adjusted p of all."""
        whole = math.nan if self.overall is None else self.overall.p_adjusted
        return float(pd.Series([whole, *(one.p for one in self.contrasts)]).min())

    @property
    def differ(self) -> bool | None:
        """None if there are too few replicates to tell."""
        if self.p < LEVEL:
            return True
        return False if any(one.floor < LEVEL for one in self.contrasts) else None

    @property
    def shown(self) -> list[Contrast]:
        """The contrasts to describe: of a large screen, those with the smallest p or the highest score."""
        if len(self.contrasts) <= _MOST_GROUPS:
            return self.contrasts
        keys = pd.DataFrame([(one.p, -_score_of(one)) for one in self.contrasts])
        return [self.contrasts[row] for row in keys.sort_values([0, 1]).index[:_MOST_GROUPS]]

    @property
    def clearest(self) -> list[str]:
        """The measures to plot: the score, and then those with the smallest p and the largest effect."""
        rows = pd.DataFrame([one for contrast in self.contrasts for one in contrast.measures])
        rows = rows.dropna(subset="mean").sort_values(
            ["p_adjusted", "effect"], ascending=[True, False], key=abs
        )
        first = ["score", *self._measurements_by_quality()[:1]] if self.is_scored else []
        # A measurement can be understood without seeing the images, which a cluster cannot.
        plain = [
            name
            for name in rows.loc[rows["p_adjusted"] < LEVEL, "measure"]
            if not name.startswith("cluster_")
        ]
        return list(dict.fromkeys([*first, *plain, *rows["measure"]]))

    @property
    def flagged(self) -> pd.DataFrame:
        if self.fields is None:
            return pd.DataFrame(columns=["field", "replicate", "flag"])
        return self.fields[self.fields["flag"] != ""]

    def text(self) -> str:
        """The verdict, and under each group its clearest measurements and clusters."""
        lines = [self.headline()] if len(self.contrasts) > 1 else []
        for contrast in self.shown:
            lines += ["", self.sentence(contrast), *(f"  {line}" for line in self.details(contrast))]
        for remark in self.remarks():
            lines += ["", remark]
        return "\n".join(lines).strip()

    def headline(self) -> str:
        if len(self.contrasts) == 1:
            return self.sentence(self.contrasts[0])
        test = "" if math.isnan(self.p) else f" (all groups at once: {p_is(self.p)})"
        if self.differ is None:
            return f"There are too few {self.nouns} to tell whether the groups differ{test}."
        return (
            f"The groups differ{test}."
            if self.differ
            else f"No difference was found between the groups{test}."
        )

    def sentence(self, contrast: Contrast) -> str:
        if contrast.is_trend:
            claim = f"{contrast.group} changes the {self.things} with its dose"
            denial = f"No trend with the dose of {contrast.group} was found"
            sizes = f"{len(contrast.rows):,} {self.nouns} at {len(set(contrast.x))} doses"
        else:
            claim = f"{contrast.group} differs from {contrast.reference}"
            denial = f"No difference was found between {contrast.group} and {contrast.reference}"
            sizes = f"{len(contrast.sides[0]):,} against {len(contrast.sides[1]):,} {self.nouns}"
        if not contrast.floor < LEVEL:
            count = max(1, sum(not math.isnan(one.floor) for one in self.contrasts))
            needed = next(n for n in itertools.count(2) if count * 2 / math.comb(2 * n, n) < LEVEL)
            reason = "allow no test" if math.isnan(contrast.floor) else f"cannot give a p under {LEVEL}"
            advice = "" if contrast.is_trend else f" It takes at least {needed} in each group."
            sizes = sizes.removesuffix(f" {self.nouns}")
            return f"There are too few {self.nouns} to tell whether {claim}: {sizes} {reason}.{advice}"
        evidence = f"({p_is(contrast.p)}; {sizes})"
        if contrast.features.found:
            return f"{claim} {evidence}."
        if contrast.found:
            return f"{claim} in {len(contrast.found)} of {len(contrast.measures)} measures {evidence}."
        return f"{denial} {evidence}."

    def side_names(self, contrast: Contrast) -> tuple[str, str]:
        return ("the highest dose" if contrast.is_trend else contrast.group), contrast.reference

    def results(self, contrast: Contrast) -> list[str]:
        """A group's EC50s, or its score."""
        if contrast.is_trend:
            measures = self.on_curves(contrast)
            return [f"EC50 of the {self.name(name)}: {self.ec50(contrast.group, name)}" for name in measures]
        score = _score_of(contrast)
        is_control = self.replicates.is_positive[contrast.rows].any()
        return [] if math.isnan(score) or is_control else [f"score: {score:.2f}"]

    def details(self, contrast: Contrast) -> list[str]:
        """A group's `results`, and the measures in which it differs most clearly."""
        lines = self.results(contrast)
        found = [one for one in contrast.found if one.measure != "score"]
        named = []
        for kind in ("", "class", "cluster"):
            named += [one for one in found if self._kind(one.measure) == kind][:_MOST_NAMED]
        if named and contrast.is_trend:
            lines.append(f"At the highest dose, against {contrast.reference}:")
        lines += map(self._detail, named)
        if len(found) > len(named):
            lines.append(f"and {len(found) - len(named)} more")
        if contrast.features.found and not contrast.found:
            lines.append("No single measure is clear, once p is adjusted for their number. The nearest are:")
            lines += map(self._detail, contrast.measures[:_MOST_NAMED])
        return lines

    def on_curves(self, contrast: Contrast) -> list[str]:
        """The measures to show curves of: the score and the best measurement, or else the clearest."""
        if self.is_scored:
            return ["score", *self._measurements_by_quality()[:1]]
        fitted = [
            one.measure for one in contrast.measures if not self.curves[contrast.group, one.measure].note
        ]
        plain = [name for name in fitted if self._kind(name) != "cluster"]
        return (plain or fitted or [contrast.measures[0].measure])[:1]

    def ec50(self, group: str, measure: str) -> str:
        curve = self.curves[group, measure]
        if curve.note:
            return f"the data fix none ({curve.note})"
        amount = f"{digits(curve.ec50)} {self.dose_unit(group)}".rstrip()
        return f"{amount} (95% interval {digits(curve.low)} to {digits(curve.high)})"

    def dose_unit(self, group: str) -> str:
        return str(self.replicates.table.loc[self.replicates.groups == group, "dose_unit"].iloc[0])

    def remarks(self) -> list[str]:
        """What holds for the whole experiment."""
        remarks = []
        if len(self.contrasts) > len(self.shown):
            remarks.append(
                f"These are {len(self.shown)} of {len(self.contrasts):,} groups. The tables have them all."
            )
        if self.differ is False:
            remarks.append(
                f"That does not show them to be alike: a small difference takes more {self.nouns} to find."
            )
        if self.replicates.noun == "image":
            remarks.append(
                "Each image counts as an independent replicate, since nothing names its well or slide."
            )
        if self.quality is not None:
            remarks.append(self._quality(self.quality["z_prime"]))
        if len(self.flagged):
            flags = self.flagged.groupby("flag")["field"]
            kinds = [f"{len(names):,} {flag} ({some(names.tolist())})" for flag, names in flags]
            remarks.append(f"Flagged fields, which count like the others: {'; '.join(kinds)}.")
        return remarks

    def name(self, measure: str) -> str:
        if self._kind(measure):
            return "share in " + measure.replace("_", " ", 1)
        return f"{self.things} per field" if measure == "objects_per_field" else in_words(measure)

    def amount(self, measure: str, value: float) -> str:
        if math.isnan(value):
            return "–"
        if measure in self.shares:
            return f"{value:.1%}"
        return (
            f"{value:.2f}"
            if measure == "score"
            else f"{digits(value)} {self.units.get(measure, '')}".rstrip()
        )

    def change(self, one: Difference) -> str:
        """The group's mean beside the reference's: in points for a share, and otherwise in percent."""
        shift = one.mean - one.reference_mean
        if math.isnan(shift):
            return "–"
        if one.measure in self.shares:
            return f"{100 * shift:+.1f} points"
        if one.reference_mean <= 0 or one.mean < 0 or one.measure == "score":  # a ratio would mean nothing
            return f"{shift:+,.0f}" if abs(shift) >= 100 else f"{shift:+.3g}"
        ratio = shift / one.reference_mean
        return f"{ratio:+,.0%}" if abs(ratio) >= 0.1 else f"{ratio:+.1%}"

    def _kind(self, measure: str) -> str:
        """Whether a measure is the share of a "cluster" or of a "class". Any other has no kind."""
        return measure.partition("_")[0] if measure in self.shares else ""

    def _measurements_by_quality(self) -> list[str]:
        if self.quality is None:
            return []
        known = self.quality["z_prime"].drop("score").dropna()
        return [name for name in known.index if self._kind(name) != "cluster"]

    def _quality(self, z_primes: pd.Series) -> str:
        replicates = self.replicates
        controls = {replicates.control: replicates.is_negative, replicates.positive: replicates.is_positive}
        sizes = " and ".join(f"{sum(own & replicates.is_used)} of {name}" for name, own in controls.items())
        text = f"The score's Z′ is {z_primes['score']:.2f}, over the {self.nouns} of the controls: {sizes}."
        for best in self._measurements_by_quality()[:1]:
            text += f" The best single measure is the {self.name(best)}, with {z_primes[best]:.2f}."
        if not z_primes["score"] > 0:
            return f"{text} The controls overlap, so a single score means little."
        if z_primes["score"] < _GOOD_Z_PRIME:
            return f"{text} A screen usually needs {_GOOD_Z_PRIME}."
        return text

    def _detail(self, one: Difference) -> str:
        amounts = " against ".join(self.amount(one.measure, mean) for mean in (one.mean, one.reference_mean))
        members = f"; its {self.things}: {self.shares[one.measure]}" if self.shares.get(one.measure) else ""
        return f"{self.name(one.measure)}: {amounts} ({self.change(one)}, {p_is(one.p_adjusted)}){members}"


def _score_of(contrast: Contrast) -> float:
    return next((one.mean for one in contrast.measures if one.measure == "score"), math.nan)


def digits(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 or value == 0 else f"{value:#.3g}"


def p_text(p: float) -> str:
    if math.isnan(p):
        return "–"
    if p < 0.001:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_is(p: float) -> str:
    return f"p {p_text(p)}" if p < 0.001 else f"p = {p_text(p)}"
