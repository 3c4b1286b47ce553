"""What a comparison found, in plain words."""

import itertools
import math
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from ..._messages import some
from ..measuring.measurements import in_words
from . import remarks
from .contrasts import LEVEL, Contrast, Difference
from .crowding import COUNT
from .replicates import Replicates
from .statistics.curves import Curve

_MOST_NAMED = 3
_MOST_GROUPS = 24
#: From so many treatments that are too small to test, the verdict is about hits.
_A_SCREEN = 5


@dataclass(frozen=True)
class Verdict:
    """The findings of a comparison, and their sentences."""

    replicates: Replicates
    contrasts: list[Contrast]
    overall: Difference | None
    curves: dict[tuple[str, str], Curve] = field(default_factory=dict)
    #: Of the plates that passed, and if any has failed, of all.
    quality: pd.DataFrame | None = None
    quality_with_failed: pd.DataFrame | None = None
    #: Each replicate's ``z``, ``hit``, ``rank`` and ``q``.
    hits: pd.DataFrame | None = None
    #: What all wells were corrected for, such as "an edge effect".
    position: tuple[str, ...] = ()
    #: The groups whose finding the layout cannot tell from an effect of position.
    confounded: tuple[str, ...] = ()
    #: Each measure's unit, and for each that is the share of a cluster or a class, what its images are like.
    units: dict[str, str] = field(default_factory=dict)
    shares: dict[str, str] = field(default_factory=dict)
    fields: pd.DataFrame | None = None
    carriers: pd.DataFrame | None = None
    #: Whether the score saw the ratios of nucleus to cytoplasm beside the features.
    scores_ratios: bool = False
    #: Under an assay, the sentences that say how the controls have drifted from its own.
    drift: list[str] | None = None

    @property
    def things(self) -> str:
        return self.replicates.things

    @property
    def is_scored(self) -> bool:
        return any(one.measure == "score" for contrast in self.contrasts[:1] for one in contrast.measures)

    @property
    def nouns(self) -> str:
        return self.replicates.nouns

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
        if self.is_screen:
            return bool(self._hit_groups)
        return False if any(one.floor < LEVEL for one in self.contrasts) else None

    @cached_property
    def is_screen(self) -> bool:
        """Whether treatments are judged by their hits, as they have one well each or are many and small."""
        if self.hits is None or self.hits["q"].isna().all():
            return False
        is_positive = self.replicates.is_positive
        treated = [one for one in self.contrasts if not is_positive[one.rows].any()]
        small = [one for one in treated if not one.floor < LEVEL]
        are_single = all(len(one.sides[0]) == 1 and not one.is_trend for one in small)
        return 2 * len(small) > len(treated) and (are_single or len(small) >= _A_SCREEN)

    @cached_property
    def _hit_groups(self) -> list[str]:
        """The groups that have a hit, that with the highest z first."""
        if self.hits is None:
            return []
        hits = self.hits[self.hits["hit"]].sort_values("rank")
        return pd.unique(self.replicates.groups[hits.index]).tolist()

    @cached_property
    def shown(self) -> list[Contrast]:
        """The contrasts to describe: a screen's hits, and of many groups those with the smallest p."""
        if self.is_screen:
            by_group = {one.group: one for one in self.contrasts}
            groups = [*self._hit_groups, *(one.group for one in self.contrasts if one.floor < LEVEL)]
            return [by_group[group] for group in dict.fromkeys(groups)][:_MOST_GROUPS]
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
        lines = [line for warning in self.warnings() for line in (warning, "")]
        lines += [self.headline()] if len(self.contrasts) > 1 or self.is_screen else []
        for contrast in self.shown:
            lines += ["", self.sentence(contrast), *(f"  {line}" for line in self.details(contrast))]
        for remark in self.remarks():
            lines += ["", remark]
        return "\n".join(lines).strip().replace("\n\n\n", "\n\n")

    def warnings(self) -> list[str]:
        """What must be read before the findings."""
        lines = list(remarks.failures(self.replicates))
        if self.drift:
            lines += self.drift
            lines.append(
                "Scores are against the new negative controls, but their scale may not hold; to make a new "
                "assay, run compare without this one."
            )
        return lines

    def headline(self) -> str:
        if self.is_screen and self.hits is not None:
            return remarks.hits(self.replicates, self.hits, self.is_scored)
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
            return self._as_hit(contrast) or self._too_few(contrast, claim, sizes)
        evidence = f"({p_is(contrast.p)}; {sizes})"
        if not contrast.p < LEVEL:
            if any(not self.curves[contrast.group, name].note for name in self.on_curves(contrast)):
                return f"A curve suggests that {claim}, but too few {self.nouns} bear it out {evidence}."
            return f"{denial} {evidence}."
        if contrast.features.found:
            text = f"{claim} {evidence}."
        elif [one.measure for one in contrast.found] == [COUNT]:
            text = f"{claim} only in the number of {self.things} {evidence}."
        else:
            text = f"{claim} in {len(contrast.found)} of {len(contrast.measures)} measures {evidence}."
        peaks = [
            contrast.peak,
            *(self.curves[contrast.group, name].peak for name in self.on_curves(contrast)),
        ]
        for peak in [peak for peak in peaks if not math.isnan(peak)][:1]:
            dose = self._dose(contrast.group, peak)
            text += f" It is active, but not monotone: the response turns back after {dose}."
        return text

    def _as_hit(self, contrast: Contrast) -> str:
        """What its wells' z say of a group that is too small to test, or "" if they are not asked."""
        rows = contrast.rows[self.replicates.groups[contrast.rows] == contrast.group]
        if self.hits is None or not (self.is_screen or len(rows) == 1):
            return ""
        wells = self.hits.iloc[rows].dropna(subset="q").sort_values("rank")
        if wells.empty:
            return ""
        best = wells.iloc[0]
        claim = "a hit" if best["hit"] else "no hit"
        if len(rows) > 1:
            claim += f" in {wells['hit'].sum()} of {len(rows)} {self.nouns}" if best["hit"] else ""
        place = self.replicates.table.index[wells.index[0]]
        return f"{contrast.group} is {claim} ({place}: z = {best['z']:,.1f}, {p_is(best['q'], 'q')})."

    def _too_few(self, contrast: Contrast, claim: str, sizes: str) -> str:
        """What stands in the way of a test, and what would remove it."""
        own, other = map(len, contrast.sides)
        if not other:
            return (
                f"{contrast.group} cannot be set against {contrast.reference}, since it is alone on its "
                f"plates. More {self.nouns} there would not help; put both on one plate."
            )
        count = max(1, sum(not math.isnan(one.floor) for one in self.contrasts))
        needed = next(n for n in itertools.count(2) if count * 2 / math.comb(2 * n, n) < LEVEL)
        advice = f" It takes at least {needed} in each group."
        if contrast.is_trend:
            advice = ""
        elif min(own, other) >= needed:
            advice = f" Only {self.nouns} of one plate are compared, so put more of both on a plate."
        elif (most := max(own, other)) >= needed:
            needed = next(
                n for n in itertools.count(min(own, other) + 1) if count / math.comb(n + most, n) < LEVEL
            )
            advice = (
                f" It takes at least {needed} of {contrast.group if own < other else contrast.reference}."
            )
        reason = "allow no test" if math.isnan(contrast.floor) else f"cannot give a p under {LEVEL}"
        sizes = sizes.removesuffix(f" {self.nouns}")
        return f"There are too few {self.nouns} to tell whether {claim}: {sizes} {reason}.{advice}"

    def side_names(self, contrast: Contrast) -> tuple[str, str]:
        if not contrast.is_trend:
            return contrast.group, contrast.reference
        return ("the highest dose" if math.isnan(contrast.peak) else "the peak"), contrast.reference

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
            lines.append(f"At {self.side_names(contrast)[0]}, against {contrast.reference}:")
        lines += map(self._detail, named)
        if len(found) > len(named):
            lines.append(f"and {len(found) - len(named)} more")
        if contrast.features.found and not contrast.found:
            lines.append("No single measure is clear, once p is adjusted for their number. The nearest are:")
            lines += map(self._detail, contrast.measures[:_MOST_NAMED])
        if contrast.crowded:
            names = ["profile" if name == "features" else self.name(name) for name in contrast.crowded]
            lines.append(
                f"Crowding explains the rest, as near neighbours have the same effect: {some(names)}."
            )
        return lines

    def on_curves(self, contrast: Contrast) -> list[str]:
        """The measures to show curves of: the score and the best measurement, or else the clearest."""
        if not contrast.is_trend:
            return []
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
        text = f"{self._dose(group, curve.ec50)} (95% interval {digits(curve.low)} to {digits(curve.high)})"
        return text if math.isnan(curve.peak) else f"{text}, on the way to the peak"

    def _dose(self, group: str, dose: float) -> str:
        return f"{digits(dose)} {self.dose_unit(group)}".rstrip()

    def dose_unit(self, group: str) -> str:
        return str(self.replicates.table.loc[self.replicates.groups == group, "dose_unit"].iloc[0])

    def remarks(self) -> list[str]:
        """What holds for the whole experiment."""
        lines = []
        if len(self.contrasts) > len(self.shown) and (not self.is_screen or len(self.shown) == _MOST_GROUPS):
            lines.append(
                f"These are {len(self.shown)} of {len(self.contrasts):,} groups. The tables have them all."
            )
        if self.differ is False and not self.is_screen:
            lines.append(
                f"That does not show them to be alike: a small difference takes more {self.nouns} to find."
            )
        if self.replicates.noun == "image":
            lines.append(
                "Each image counts as an independent replicate, since nothing names its well or slide."
            )
        if self.drift == []:
            lines.append("The controls are like those that the assay was made from.")
        lines += remarks.position(self.replicates, self.position, self.contrasts, self.confounded)
        if self.quality is not None:
            best = {name: self.name(name) for name in self._measurements_by_quality()[:1]}
            lines.append(remarks.quality(self.replicates, self.quality, best))
        if self.carriers is not None and len(self.carriers) and not self.replicates.all_failed:
            lines.append(remarks.carriers(self.carriers))
        if len(self.flagged):
            flags = self.flagged.groupby("flag")["field"]
            kinds = [f"{len(names):,} {flag} ({some(names.tolist())})" for flag, names in flags]
            lines.append(f"Flagged fields, which count like the others: {'; '.join(kinds)}.")
        return lines

    def name(self, measure: str) -> str:
        if self._kind(measure):
            return "share in " + measure.replace("_", " ", 1)
        return f"{self.things} per field" if measure == COUNT else in_words(measure)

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


def p_is(p: float, letter: str = "p") -> str:
    return f"{letter} {p_text(p)}" if p < 0.001 else f"{letter} = {p_text(p)}"
