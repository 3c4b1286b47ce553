"""OME-TIFF: which images fall to a file, and what is stated of them. tifffile finds their planes."""

import tempfile
from contextlib import ExitStack
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from ..._errors import InputError
from ..._messages import warn
from ..calibration import distinct, stated
from ..field import PixelSize
from ..files import File


class Facts(NamedTuple):
    pixel_size: PixelSize | None
    channel_names: tuple[str, ...] | None
    site: int | None
    linked: frozenset[str]


def images(file: File, tiff: Any, resources: ExitStack) -> tuple[Any, list[Facts] | None]:
    """The file, opened so that it gives only the images that fall to it, and the facts of each.

    Every file of a set describes the whole set, and tifffile would open them all for each one.
    """
    try:
        root = ElementTree.fromstring(tiff.ome_metadata or "")
    except ElementTree.ParseError:  # it is no OME-TIFF, or can still be read as any TIFF
        return tiff, None
    uuids = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    spread = bool(uuids - {root.get("UUID")})
    own = root.attrib.pop("UUID", None)
    if own is None and len(uuids) == 1:  # a whole file, which may have been renamed
        (own,) = uuids
    linked = set()
    stub = root.find("{*}BinaryOnly")
    if stub is not None:
        companion = file.beside(stub.get("MetadataFile", ""))
        if companion is None:
            name = stub.get("MetadataFile")
            warn(
                f"{name}, which describes the OME-TIFF files beside it, is missing; they are read one by one."
            )
            return tiff, None
        root = _companion(companion)
        linked.add(companion)
        spread = True
    every = [image for image in root.findall("{*}Image") if image.find("{*}Pixels/{*}TiffData") is not None]
    kept = {}
    for site, image in enumerate(every):
        holders = _holders(file, own, image)
        # An image is read once, with the file that holds its first plane in the user's source.
        if next((holder for holder in holders if holder.is_in_source()), None) == file:
            kept[site] = image
            linked.update(holders)
    root[:] = [*kept.values(), *root.findall("{*}StructuredAnnotations")]
    paths = frozenset(other.location for other in linked - {file} if not file.archive)
    facts = [
        Facts(*_calibration(image), site if len(every) > 1 else None, paths) for site, image in kept.items()
    ]
    if spread and kept:
        tiff = resources.enter_context(_reopen(file, linked, root, resources))
    return tiff, facts if every else None


def _companion(file: File) -> Element:
    if file.name.lower().endswith((".ome", ".xml")):
        return ElementTree.parse(file.seekable()).getroot()
    with tifffile.TiffFile(file.seekable()) as tiff:
        return ElementTree.fromstring(tiff.ome_metadata or "")


def _holders(file: File, own: str | None, image: Element) -> list[File]:
    """The files that hold an image's planes, in their order; none if this file has no part in it."""
    slowest_first = image.findall("{*}Pixels")[0].attrib["DimensionOrder"][:1:-1]
    blocks = image.findall("{*}Pixels/{*}TiffData")
    blocks.sort(key=lambda block: [int(block.get(f"First{axis}", 0)) for axis in slowest_first])
    names: list[str | None] = []
    for block in blocks:
        uuid = block.find("{*}UUID")
        if uuid is None or uuid.text == own or uuid.get("FileName") == file.name.rpartition("/")[2]:
            block[:] = []  # which tells tifffile to look in this file, whatever it is called now
            names.append(None)
        else:
            names.append(uuid.get("FileName", ""))
    holders = []
    for name in dict.fromkeys(names) if None in names else ():
        holder = file if name is None else file.beside(name)
        if holder is None:
            raise InputError(f"{file.name} keeps part of its image in {name}, which is missing; put it back.")
        holders.append(holder)
    return holders


def _reopen(file: File, linked: set[File], root: Element, resources: ExitStack) -> tifffile.TiffFile:
    path = file.location
    if file.archive:  # tifffile looks for the other files on disk
        folder = resources.enter_context(tempfile.TemporaryDirectory())
        path = {member: member.extract(folder) for member in linked}[file]
    root.attrib.pop("UUID", None)  # a companion's is not this file's
    return tifffile.TiffFile(path, omexml=ElementTree.tostring(root, "unicode"), is_mmstack=False)


def _calibration(image: Element) -> tuple[PixelSize | None, tuple[str, ...] | None]:
    pixels = image.findall("{*}Pixels")[0]
    names = distinct(channel.get("Name") or channel.get("Fluor") for channel in pixels.findall("{*}Channel"))
    try:
        x, y = (float(pixels.get(f"PhysicalSize{axis}", "")) for axis in "XY")
    except ValueError:
        return None, names
    return stated(x, y, *(pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY")), names
