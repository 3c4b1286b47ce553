"""How a comparison was made, in the words of a paper's methods."""

from collections.abc import Iterator

from ..analysis.comparing.verdict import Verdict


def analysis_sentences(verdict: Verdict) -> Iterator[str]:
    replicates = verdict.replicates
    noun, nouns, things = replicates.noun, verdict.nouns, replicates.things
    has_clusters = any(name.startswith("cluster_") for name in verdict.shares)
    shares = ", and their share in each cluster" if has_clusters else ""
    yield (
        f"The replicate was the {noun} (n = {len(replicates.table):,}), whose profile held the mean features "
        f"and measurements of its {things}{shares}."
    )
    if replicates.plates.any():
        normalised = f", and reported values were normalised to its {replicates.control}"
        yield f"Replicates were compared within each plate{normalised if replicates.control else ''}."
    if not replicates.is_used.all():
        yield f"Plates whose controls were swapped or alike were left out ({len(replicates.failed_plates)})."
    if verdict.is_scored:
        yield (
            f"Fisher's linear discriminant between the control {things} gave each {things[:-1]} a score, and "
            f"each {noun} their mean, scaled from 0 for the negative control to 1 for the positive. "
            f"No {noun} was scored by a fit that included it."
        )
    if verdict.scores_ratios:
        yield "It was fitted to the features and to each channel's log ratio of nucleus to cytoplasm."
    if verdict.drift is not None:
        yield "The model and the scale of the scores were fixed by an earlier run, and not fitted again."
    if verdict.quality is not None:
        yield "Z′ was computed as by Zhang, Chung and Oldenburg (1999)."
    if verdict.hits is not None and verdict.hits["z"].notna().any():
        basis = "score" if verdict.is_scored else "profile's distance"
        yield (
            f"Each {noun} got a robust z of its {basis} against the negative controls of its plate, and hits "
            "were called at a false discovery rate of 5% (Benjamini and Hochberg)."
        )
    if verdict.curves:
        yield (
            "Doses were tested for a trend with their rank, and four-parameter logistic curves were fitted "
            "by least squares, with 95% profile intervals for the EC50."
        )
    groups = " and groups" if len(verdict.contrasts) > 1 else ""
    yield (
        f"Each p was the larger of that of permuting whole {nouns} and that of Welch's test, and was "
        f"adjusted for the number of measures{groups}. Effects were given as Cohen's d among {nouns}."
    )
