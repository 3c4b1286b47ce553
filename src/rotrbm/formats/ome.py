"""An OME-TIFF data set whose planes are spread over several files."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from .._errors import InputError
from .._messages import blame, warn
from .files import File
from .limits import MAX_IMAGES
from .raw import in_memory


class Plane(NamedTuple):
    """A page of another file, which is open only while it is read: a set may have thousands."""

    file: File
    page: int

    def asarray(self, maxworkers: int) -> np.ndarray:
        with blame(self.file.name), _open(self.file) as tiff:
            return np.asarray(tiff.pages[self.page].asarray(maxworkers=maxworkers))


class Image(NamedTuple):
    planes: list[Any]  # tifffile's pages, or a Plane
    sizes: dict[str, int]  # of the axes that count planes, slowest first
    page: Any  # the page whose tags describe it
    pixels: Element


def _open(file: File) -> tifffile.TiffFile:
    return tifffile.TiffFile(in_memory(file) if file.archive else file.location)


class OmeMetadata:
    """The OME-XML of a file, or of the companion that it names."""

    def __init__(self, file: File, tiff: Any) -> None:
        self._file, self._tiff = file, tiff
        self.linked: set[File] = set()
        root = ElementTree.fromstring(tiff.ome_metadata)
        self._uuid = root.get("UUID")
        if (stub := root.find("{*}BinaryOnly")) is not None:
            root = self._companion(stub.get("MetadataFile", "")) or root
        self.pixels = root.findall("{*}Image/{*}Pixels")
        uuids = {uuid.text for uuid in root.iterfind("{*}Image/{*}Pixels/{*}TiffData/{*}UUID")}
        if self._uuid is None and len(uuids) == 1:  # a whole file, which may have been renamed
            (self._uuid,) = uuids
        #: False where tifffile would read the images from this file alone.
        self.spread = bool(self.linked or uuids - {root.get("UUID")})

    def _companion(self, name: str) -> Element | None:
        if (companion := self._file.beside(name)) is None:
            warn(
                f"{name}, which describes the OME-TIFF files beside it, is missing; they are read one by one."
            )
            return None
        self.linked.add(companion)
        if name.lower().endswith((".ome", ".xml")):
            return ElementTree.parse(in_memory(companion)).getroot()
        with _open(companion) as tiff:
            return ElementTree.fromstring(tiff.ome_metadata or "")

    def images(self) -> Iterator[Image]:
        """The images that fall to this file: those whose first plane in the user's source it holds."""
        for pixels in self.pixels:
            blocks = pixels.findall("{*}TiffData")
            names = [self._holder(block) for block in blocks]
            if None not in names:
                continue
            sizes = {
                axis: int(pixels.attrib[f"Size{axis}"]) for axis in pixels.attrib["DimensionOrder"][:1:-1]
            }
            page = self._tiff.pages[int(blocks[names.index(None)].get("IFD", 0))].aspage()
            sizes["C"] = max(1, sizes["C"] // page.samplesperpixel)
            shape = tuple(sizes.values())
            if math.prod(shape) > MAX_IMAGES:
                raise ValueError("its OME-XML declares too many planes")
            starts = [
                int(np.ravel_multi_index([int(block.get(f"First{axis}", 0)) for axis in sizes], shape))
                for block in blocks
            ]
            found = sorted(zip(starts, blocks, names, strict=True), key=lambda entry: entry[0])
            holders = (self._file if name is None else self._find(name) for _, _, name in found)
            if next(holder for holder in holders if holder.is_in_source()) == self._file:
                planes = self._planes(found, math.prod(shape))
                yield Image(planes, {axis: n for axis, n in sizes.items() if n > 1}, page, pixels)

    def _holder(self, block: Element) -> str | None:
        """The name of the file that holds a block of planes, or None for this one."""
        if (uuid := block.find("{*}UUID")) is None or uuid.text == self._uuid:
            return None
        name = uuid.get("FileName", "")
        return None if name == self._file.name.rpartition("/")[2] else name

    def _find(self, name: str) -> File:
        if (found := self._file.beside(name)) is None:
            raise InputError(
                f"{self._file.name} keeps part of its image in {name}, which is missing; put it back."
            )
        return found

    def _planes(self, blocks: list[tuple[int, Element, str | None]], total: int) -> list[Any]:
        planes: dict[int, Any] = {}
        for start, block, name in blocks:
            first = int(block.get("IFD", 0))
            # Without a count, a block is one page if it names one, and otherwise the whole file.
            count = int(
                block.get("PlaneCount", block.get("NumPlanes", 1 if "IFD" in block.attrib else total))
            )
            holder = None if name is None else self._find(name)
            self.linked |= {holder} if holder else set()
            for step in range(min(count, total - start)):
                planes[start + step] = Plane(holder or self._file, first + step)
        if len(planes) < total:
            raise ValueError(f"{total - len(planes):,} of its {total:,} planes are missing")
        own = self._tiff.pages
        return [own[p.page].aspage() if p.file == self._file else p for _, p in sorted(planes.items())]
