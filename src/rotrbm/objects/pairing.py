"""Tell masks from images by their names, and find the mask of each image."""

import re
from collections import defaultdict
from pathlib import Path

from .._errors import InputError
from .._messages import counted, option, some, warn
from ..formats import ChannelFiles, File, Listing, Source, find_files, fold, without_suffix

_MASK = re.compile(r"[-_. ](cp_masks?|masks?|seg|segmentation|labels?|lbl|objects|stardist|nuclei|cells)$")
_SURELY_MASK = re.compile(r"[-_. ](cp_masks?|masks?|seg|segmentation|labels?|lbl|stardist)$")
_BY_PRODUCT = re.compile(r"_(cp_output|(cp_)?(outlines|flows|dp|cellprob))(_cp_masks)?$")
_CELLPOSE_IMAGE = "_img"  # Cellpose trains on a_img.tif beside a_masks.tif


def _stem(file: File) -> str:
    return fold(without_suffix(file.name)).removesuffix(".ome")


def _beside(files: list[File], ending: re.Pattern[str], marks: ChannelFiles | None) -> list[File]:
    """The files that are named as an image is, plus the ending. Cellpose may put its own in subfolders."""
    stems = list(map(_stem, files))
    joined = [fold(found[0]) if marks and (found := marks.split(file)) else None for file in files]
    known = {*stems, *filter(None, joined)}
    known |= {stem.removesuffix(_CELLPOSE_IMAGE) for stem in known}
    names = {stem.rpartition("/")[2] for stem in known}
    beside = []
    for file, stem, image in zip(files, stems, joined, strict=True):
        end = ending.search(stem)
        if end is None:
            continue
        owner = stem[: end.start()].removesuffix(".ome")
        elsewhere = "_cp_" in end[0] and owner.rpartition("/")[2] in names
        if owner != image and (owner in known or elsewhere):
            beside.append(file)
    return beside


def _owners(name: str, loosely: bool) -> list[str]:
    """What the image of a mask may be called. CellProfiler appends any word, with or without a separator."""
    if not loosely:
        return [name, _MASK.sub("", name).removesuffix(".ome")]
    if _BY_PRODUCT.search(name):
        return []
    return [name[:end] for end in range(len(name) - 1, 0, -1) if re.fullmatch(r"[-_. a-z]+", name[end:])]


def without_masks(files: list[File], marks: ChannelFiles | None, quietly: bool) -> list[File]:
    """Leave out what a segmentation program wrote beside the images."""
    others = dict.fromkeys(_beside(files, _BY_PRODUCT, marks))
    masks = [file for file in _beside(files, _SURELY_MASK, marks) if file not in others]
    if masks and not quietly:
        warn(
            f"Left out, as masks of the images beside them: {some([file.name for file in masks])}. "
            f"To cut out their objects, give the same folder as {option('masks')}."
        )
    elif others and not quietly:
        warn(f"Left out, as what Cellpose wrote about the images: {some([file.name for file in others])}.")
    dropped = {*masks, *others}
    return [file for file in files if file not in dropped] if dropped else files


def separate(source: Source, files: list[File], marks: ChannelFiles | None) -> tuple[list[File], list[File]]:
    """The images among ``files``, and the masks in ``source``."""
    masks, own = find_files(source), {file.identity for file in files}
    if {mask.identity for mask in masks} >= own:  # they share a folder
        others = set(_beside(masks, _BY_PRODUCT, marks))
        named = [mask for mask in _beside(masks, _MASK, marks) if mask not in others]
        if not (masks := named or [mask for mask in masks if mask.identity not in own]):
            raise InputError(
                f"{source} holds no masks; beside an image a.tif, its mask is named a_masks.png, "
                "a_cp_masks.png or a_labels.tif."
            )
    taken = {mask.identity for mask in masks}
    images = [file for file in without_masks(files, marks, quietly=True) if file.identity not in taken]
    if not images:
        raise InputError(f"Every file of the source is also in {source}; give the images as the source.")
    return images, masks


class Pairs:
    """Each image's mask. That of joined channels may be named after any of their files.

    ``stems`` are the masks' names without their endings, where those are not the endings of images.
    """

    def __init__(
        self,
        source: Source,
        images: list[File],
        masks: list[File],
        stems: list[str] | None = None,
    ) -> None:
        self._source = source
        self._by_image: dict[File, list[File]] = defaultdict(list)
        if len(images) == len(masks) == 1 and (isinstance(source, Listing) or Path(source).is_file()):
            self._by_image[images[0]] = masks
            return
        by_name: dict[str, dict[File, set[str]]] = defaultdict(lambda: defaultdict(set))
        for image in images:
            for file in (image, *image.members):
                folder, _, name = _stem(file).rpartition("/")
                by_name[name][image].add(folder)
                if name.endswith(_CELLPOSE_IMAGE):
                    by_name[name.removesuffix(_CELLPOSE_IMAGE)][image].add(folder)
        for loosely in (False, True):
            for mask, stem in zip(masks, stems or map(_stem, masks), strict=True):
                folder, _, name = fold(stem).removesuffix(".ome").rpartition("/")
                found = next((by_name[owner] for owner in _owners(name, loosely) if owner in by_name), {})
                for image, folders in found.items():
                    if len(found) == 1 or folder in folders:
                        self._by_image[image].append(mask)
            if self._by_image:
                return
        if isinstance(source, Listing):  # whose names say nothing, so its order does
            if len(masks) != len(images):
                raise InputError(
                    f"There are {counted(len(images), 'image')} and {counted(len(masks), 'mask')}; "
                    "give a mask for each image, in the same order."
                )
            self._by_image = {image: [mask] for image, mask in zip(images, masks, strict=True)}

    def mask_of(self, image: File) -> File:
        masks = self._by_image.get(image, [])
        # Cellpose writes a pickle beside the mask that it exports.
        masks = [mask for mask in masks if not mask.name.endswith("_seg.npy")] or masks
        if not masks:
            raise InputError(
                f"{image.name} has no mask in {self._source}; name the mask after the image, "
                f"or leave the image out with {option('skip_bad', True)}."
            )
        if len(masks) > 1:
            raise InputError(
                f"{image.name} has several masks ({some([mask.name for mask in masks])}); "
                f"put one kind in a folder of its own, and give that as {option('masks')}."
            )
        return masks[0]
