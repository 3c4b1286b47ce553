"""Which images of a set form a batch, and whether a batch is matched."""

import sys
from dataclasses import replace
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from ..._errors import InputError
from ..._messages import counted, option, some, warn
from ..._spreading import spread_rows
from ...objects.lighting import Lighting
from ..imageset import ImageSet
from ..reader import Reader
from .lights import MapsByLight, by_light, lights_of
from .maps import ColourMap, Matching, Moments, evened, fit_map, misfits_of
from .sampling import LEAST_IMAGES, MOST_IMAGES, sample_of

_JUDGED = 96  # images of a batch, which are encoded twice
_VOTERS = 12
_LEAST_OBJECTS = 5  # of a field. They differ less than its tiles would, so fewer show its stain.
_MOST_EVENED = 24  # the batches that a training set's common colours are found from
# A map that leaves more of the misfit in colour than this has found the same stain, and is not used.
_MOST_MISFIT_LEFT = 0.85
# If a map takes this share of the images this many times farther from the training colours, they have several
# stains. Or some were treated, and their colour is the result.
_MOST_HARMED = 0.1
_HARM = 1.5
# A folder is divided if the images of one light fit the common map this many times worse than their own.
_ILL_SUITED = 1.5
# The model's `shift` must fall to this share of itself, and by more than one class alone gives.
_MOST_SHIFT_LEFT = 0.7
_LEAST_FALL = 0.012


@runtime_checkable
class Judge(Protocol):
    """A model that knows what its training images were like."""

    def shift(self, X: ImageSet) -> float:
        """How far ``X`` has moved as a whole from the training images, or NaN if that is not known."""


def with_colours_matched(images: ImageSet, like: object, verbose: bool) -> ImageSet:
    """A set that has just been opened, with the maps that its options and the model ``like`` call for."""
    settings = images.reader.settings
    is_asked = images.reader.options.match_colours is True
    if is_asked:
        _check_matchable(images, like)
    is_judged = settings.match_colours is None
    if settings.match_colours is False or (like is None and not is_asked):
        return images
    if like is not None and (settings.colours is None or (is_judged and not isinstance(like, Judge))):
        return images

    batches, are_slides = _batches(images)
    if like is None:
        settings = replace(settings, colours=_common_colours(images, batches or [np.arange(len(images))]))
    assert settings.colours is not None
    judge = like if is_judged and isinstance(like, Judge) else None
    work = partial(_maps_of, images, Moments.from_rows(settings.colours), judge)
    if len(batches) > 1:
        maps = list(spread_rows("Comparing colours", work, batches, verbose))
    else:  # a training set of one batch is its own reference
        maps = [] if like is None else list(map(work, batches))
    matched = [(rows, found) for rows, found in zip(batches, maps, strict=False) if found is not None]

    catalog = images.reader.catalog
    of_files = np.full(len(catalog.entries), -1)
    for number, (rows, _) in enumerate(matched):
        of_files[catalog.file_numbers(rows)] = number
    matching = Matching(tuple(found for _, found in matched), of_files) if matched else None
    result = images
    if matched or like is None:
        result = images.read_by(Reader(catalog, settings, images.reader.options, matching))
    if matched:
        _announce(result, _subject(result, matched, are_slides), like is None, verbose)
    elif is_asked:
        reason = f"no batch of at least {LEAST_IMAGES} stained pictures has another stain"
        if like is None and len(batches) < 2:
            reason = "the images are one batch. Slides are told apart where tiles or objects are cut out"
        warn(f"No colours were matched, since {reason}.")
    return result


def match_strays(strays: ImageSet, images: ImageSet) -> None:
    """Give each of a few ``strays``, in memory, the map of ``images`` that suits it best, or none."""
    reader = images.reader
    if reader.matching is None or reader.settings.colours is None or strays.inverted:
        return
    reference = Moments.from_rows(reader.settings.colours)
    choices = [strays.images, *(colour_map(strays.images) for colour_map in reader.matching.maps)]
    best = np.argmin([misfits_of(Moments.of(choice), reference) for choice in choices], axis=0)
    Matching(reader.matching.maps, best - 1).apply(strays.images, np.arange(len(strays)))


def _check_matchable(images: ImageSet, like: object) -> None:
    settings = images.reader.settings
    flag = option("match_colours", True)
    if like is None and not settings.stained:
        raise InputError(
            f"{flag} is for stained colour pictures, and these are not; in fluorescence it would take "
            "the signal away. Leave it out."
        )
    if like is not None and settings.colours is None:
        raise InputError(
            f"{flag} needs the colours of the training images, which only a model keeps that this release "
            "fitted on stained pictures; leave it out, or fit again."
        )


def _batches(images: ImageSet) -> tuple[list[np.ndarray], bool]:
    """The rows of each batch that is large enough, and whether files are taken for slides.

    A file that is cut into tiles is a slide. One that objects are cut from is more often one of a slide's
    fields, and is a batch only where matching was asked for. All other images are one batch together, so that
    what sets a well, a field or a subfolder apart is kept.
    """
    reader = images.reader
    catalog = reader.catalog
    is_cut = images.cutouts == "tiles" or bool(images.cutouts and reader.settings.match_colours)
    are_slides = is_cut and "well" not in catalog.files
    counts = np.diff(catalog.starts)
    is_slide = are_slides & (counts >= (LEAST_IMAGES if images.cutouts == "tiles" else _LEAST_OBJECTS))
    batches = [np.arange(*catalog.starts[number : number + 2]) for number in np.flatnonzero(is_slide)]
    rest = np.flatnonzero(np.repeat(~is_slide, counts))
    return batches + ([rest] if len(rest) >= LEAST_IMAGES else []), bool(is_slide.any())


def _common_colours(images: ImageSet, batches: list[np.ndarray]) -> tuple[tuple[float, ...], ...]:
    """The reference of a training set: a sample of its images, as they would be with one stain."""
    rng = np.random.default_rng(0)
    chosen = [batches[number] for number in rng.permutation(len(batches))[:_MOST_EVENED]]
    each = max(LEAST_IMAGES, 2 * MOST_IMAGES // len(chosen))
    common = evened([Moments.of(sample_of(images.take(rows), each).images) for rows in chosen])
    return common.take(rng.permutation(len(common.means))[:MOST_IMAGES]).to_rows()


def _maps_of(
    images: ImageSet, reference: Moments, judge: Judge | None, rows: np.ndarray
) -> ColourMap | MapsByLight | None:
    """The map of the batch at ``rows``, or one for each of its lights if no one map suits them all."""
    sample = sample_of(images.take(rows))
    moments = Moments.of(sample.images)
    common = fit_map(moments, reference)
    lights = lights_of(sample.images)
    # Cut-outs may show no glass, and a plate is taken under one lamp.
    is_folder = not images.cutouts and "well" not in images.reader.catalog.files
    parts = by_light(lights, LEAST_IMAGES) if is_folder else []
    own = [fit_map(moments.take(part), reference) for part in parts] if len(parts) > 1 else []

    def misfit(part: np.ndarray, colour_map: ColourMap) -> float:
        return float(np.median(misfits_of(moments.take(part).mapped(colour_map), reference)))

    pairs = list(zip(parts, own, strict=False))
    if not any(misfit(part, common) > _ILL_SUITED * misfit(part, found) for part, found in pairs):
        return common if _helps(common, sample, reference, judge) else None
    numbers = np.full(len(sample), -1)
    for number, (part, found) in enumerate(pairs):
        if _helps(found, sample.take(part), reference, judge):
            numbers[part] = number
    return MapsByLight(tuple(own), lights, numbers) if numbers.max() >= 0 else None


def _helps(colour_map: ColourMap, sample: ImageSet, reference: Moments, judge: Judge | None) -> bool:
    """Whether the ``sample`` has another stain, and any ``judge`` sees a clear gain from the map."""
    moments = Moments.of(sample.images)
    before = misfits_of(moments, reference)
    after = misfits_of(moments.mapped(colour_map), reference)
    if np.median(after) >= _MOST_MISFIT_LEFT * np.median(before):
        return False
    if not Lighting(np.rint(255 * sample.images[:_VOTERS]).astype(np.uint8)).is_stained:
        return False
    if judge is None:
        return True
    if np.mean(after > _HARM * before) > _MOST_HARMED:
        return False
    judged = sample.take(slice(_JUDGED))
    shift = judge.shift(judged)
    if not shift > _LEAST_FALL:
        return False
    left = judge.shift(judged.chunk(slice(None), colour_map(judged.squares(slice(None)))))
    return left <= min(_MOST_SHIFT_LEFT * shift, shift - _LEAST_FALL)


def _subject(
    images: ImageSet, matched: list[tuple[np.ndarray, ColourMap | MapsByLight]], are_slides: bool
) -> str:
    """What was matched, in words."""
    reader = images.reader
    assert reader.matching is not None
    if are_slides:
        return some(reader.catalog.files["file"][reader.matching.of_files >= 0].tolist())
    ((rows, found),) = matched
    subject = f"the {counted(len(rows), 'image')}"
    if isinstance(found, MapsByLight):
        return f"about {found.share:.0%} of {subject} (they were taken in {len(found.maps)} lights)"
    return subject


def _announce(images: ImageSet, subject: str, is_training: bool, verbose: bool) -> None:
    """What was not asked for is always said."""
    reader = images.reader
    sentence = (
        f"Matched the colours of {subject} to {'one another' if is_training else 'the training images'}"
    )
    is_judged = reader.settings.match_colours is None
    if is_judged:
        sentence += f", which they had drifted from; {option('match_colours', False)} leaves them as they are"
    if verbose:
        print(sentence + ".", file=sys.stderr)
    elif is_judged:
        warn(sentence + ".")
