"""Refuse masks that are paired with the wrong images of a set, as two lists in different orders are."""

from .._errors import InputError
from .._messages import blame
from ..objects.cutouts import colours
from ..objects.masks import HeldMask, MaskFile
from ..objects.placement import title_of
from ..objects.registration import is_mask_of
from .catalog import Catalog

_MASKS = 3
_IMAGES = 32


def refuse_swapped_masks(catalog: Catalog) -> None:
    """A true mask need not show in its image. But then it does not show in another whose own mask fails."""
    _refuse_among(catalog, [entry.objects and entry.objects.mask for entry in catalog.entries])
    _refuse_among(catalog, [entry.objects and entry.objects.cells for entry in catalog.entries])


def _refuse_among(catalog: Catalog, masks: list[object]) -> None:
    """``masks`` has one for each of the catalog's entries."""
    unseen = []
    for entry, mask in zip(catalog.entries, masks, strict=True):
        if isinstance(mask, MaskFile | HeldMask):
            unseen += [(entry, mask, page) for page in mask.unseen]
    if len(unseen) < 2:
        return
    tried = {}
    for entry, mask, page in unseen[:_MASKS]:
        tried[title_of(catalog.open(entry.file, entry.hints), page)] = mask.labels(page, catalog.open)
    for entry, _, page in unseen[:_IMAGES]:
        with blame(entry.file.name):
            pages = catalog.open(entry.file, entry.hints)
            pixels = colours(pages.page(page))[0]
        for title, labels in tried.items():
            if labels.shape == pixels.shape[:2] and is_mask_of(pixels, labels):
                raise InputError(
                    f"The mask of {title} does not fit it, but fits {title_of(pages, page)}; "
                    "name each mask after its own image, or list the two in the same order."
                )
