"""What a comparison found, in plain words."""

import math
from dataclasses import dataclass

import numpy as np

from ..measuring.measurements import in_words
from .contrasts import LEVEL, Contrast, Difference, replicates_needed

_MOST_NAMED = 3


@dataclass(frozen=True)
class Wording:
    """``noun`` is the word for a replicate, ``units`` are the measures', and ``clusters`` describes each."""

    noun: str
    units: dict[str, str]
    clusters: dict[str, str]
    contrasts: list[Contrast]
    overall: Difference | None

    @property
    def differ(self) -> bool | None:
        """None if there are too few replicates to tell."""
        wholes = [one.features for one in self.contrasts] + ([] if self.overall is None else [self.overall])
        if any(one.found for one in wholes) or any(one.found for one in self.contrasts):
            return True
        return False if any(one.can_tell for one in self.contrasts) else None

    def headline(self) -> str:
        if len(self.contrasts) == 1:
            return self.sentence(self.contrasts[0])
        test = "" if self.overall is None else f" (all groups at once: {p_is(self.overall.p)})"
        outcome = {
            True: "The groups differ",
            False: "No difference was found between the groups",
            None: f"There are too few {plural(self.noun)} to tell whether the groups differ",
        }
        if self.differ and self.overall is not None and not self.overall.found:
            return f"Some groups differ, though not clearly as a whole{test}."
        return f"{outcome[self.differ]}{test}."

    def sentence(self, contrast: Contrast) -> str:
        group, other, test = contrast.group, reference_of(contrast), p_is(contrast.features.p_adjusted)
        sizes = f"{len(contrast.sides[0]):,} against {len(contrast.sides[1]):,}"
        if not contrast.can_tell:
            count = max(1, sum(not math.isnan(one.floor) for one in self.contrasts))
            reason = "allow no test" if math.isnan(contrast.floor) else f"cannot give a p under {LEVEL}"
            return (
                f"There are too few {plural(self.noun)} to tell whether {group} differs from {other}: "
                f"{sizes} {reason}. It takes at least {replicates_needed(count)} in each group."
            )
        evidence = f"{sizes} {plural(self.noun)}"
        if contrast.features.found:
            return f"{group} differs from {other} ({test}; {evidence})."
        if contrast.found:
            return (
                f"{group} differs from {other} in {len(contrast.found)} of {len(contrast.measures)} "
                f"measures, though not clearly as a whole ({test}; {evidence})."
            )
        return f"No difference was found between {group} and {other} ({test}; {evidence})."

    def text(self) -> str:
        """The verdict, and under each group its clearest measurements and clusters."""
        lines = [self.headline()] if len(self.contrasts) > 1 else []
        for contrast in self.contrasts:
            lines += ["", self.sentence(contrast), *(f"  {line}" for line in self.details(contrast))]
        if self.differ is False:
            lines += ["", self.caveat()]
        return "\n".join(lines).strip()

    def details(self, contrast: Contrast) -> list[str]:
        clusters = [one for one in contrast.found if is_share(one.measure)][:_MOST_NAMED]
        plain = [one for one in contrast.found if not is_share(one.measure)][:_MOST_NAMED]
        lines = [self._detail(one) for one in plain + clusters]
        if more := len(contrast.found) - len(lines):
            lines.append(f"and {more} more")
        if contrast.features.found and not lines:
            lines.append("No single measure is clear, once p is adjusted for their number. The nearest are:")
            lines += map(self._detail, contrast.measures[:_MOST_NAMED])
        return lines

    def caveat(self) -> str:
        return (
            f"That does not show them to be alike: a small difference takes more {plural(self.noun)} to find."
        )

    def amount(self, measure: str, value: float) -> str:
        if math.isnan(value):
            return "–"
        if is_share(measure):
            return f"{value:.1%}"
        digits = (
            f"{value:,.0f}" if abs(value) >= 100 else np.format_float_positional(value, 3, False, False, "k")
        )
        return f"{digits} {self.units.get(measure, '')}".rstrip(". ")

    def _detail(self, one: Difference) -> str:
        amounts = " against ".join(self.amount(one.measure, mean) for mean in (one.mean, one.reference_mean))
        members = f"; its images: {self.clusters[one.measure]}" if one.measure in self.clusters else ""
        return f"{name_of(one.measure)}: {amounts} ({change(one)}, {p_is(one.p_adjusted)}){members}"


def is_share(measure: str) -> bool:
    return measure.startswith("cluster_")


def name_of(measure: str) -> str:
    return "share in " * is_share(measure) + in_words(measure)


def reference_of(contrast: Contrast) -> str:
    return contrast.reference or "the other groups"


def change(one: Difference) -> str:
    """The group's mean beside the reference's: in points for a share, and otherwise in percent."""
    shift = one.mean - one.reference_mean
    if math.isnan(shift):
        return "–"
    if is_share(one.measure):
        return f"{100 * shift:+.1f} points"
    if one.reference_mean <= 0 or one.mean < 0:  # a ratio would mean nothing
        return f"{shift:+.3g}"
    ratio = shift / one.reference_mean
    return f"{ratio:+,.{0 if abs(ratio) >= 0.1 else 1}%}"


def p_text(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.{3 if p < 0.1 else 2}f}"


def p_is(p: float) -> str:
    return f"p {'' if p < 0.001 else '= '}{p_text(p)}"


def plural(noun: str) -> str:
    """The noun may be any heading of the user's, so only the usual ones are trusted to take an s."""
    usual = (
        "field",
        "well",
        "folder",
        "stack",
        "image",
        "slide",
        "plate",
        "sample",
        "animal",
        "patient",
        "donor",
    )
    return f"{noun.lower()}s" if noun.lower() in usual else "replicates"
