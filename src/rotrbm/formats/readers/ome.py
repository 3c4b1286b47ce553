"""OME-TIFF: which images fall to a file, and what is stated of them. tifffile finds their planes."""

import tempfile
from contextlib import ExitStack
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from ..._errors import InputError
from ..._messages import option
from ..calibration import decimal, distinct, number_acquisitions, stated, well_at
from ..field import Hints
from ..files import File

Facts = dict[str, Any]  # attributes of a Field


def images(file: File, tiff: Any, hints: Hints, resources: ExitStack) -> tuple[Any, list[Facts] | None]:
    """The file, opened so that it gives only the images that fall to it, and the facts of each.

    Every file of a set describes the whole set, and tifffile would open them all for each one.
    The facts are None for a file that is not described by OME-XML.
    """
    found = _description(file, tiff, hints) if tiff.is_ome else None
    if found is None:
        return tiff, None
    root, own, linked = found
    every = [image for image in root.findall("{*}Image") if image.find("{*}Pixels/{*}TiffData") is not None]
    if not every:
        return tiff, None
    uuids = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    spread = bool(linked or uuids - {root.get("UUID")})
    places = _places(root, every)
    holders = [_holders(file, own, image) for image in every]
    if not any(holders):
        own, certain = _lost_identity(file, every)
        holders = [_holders(file, own, image) for image in every]
        places = places if certain else [{}] * len(every)
    # An image is read once, with the file that holds its first plane in the user's source.
    firsts = [next((holder for holder in files if holder.is_in_source()), None) for files in holders]
    kept = [number for number, first in enumerate(firsts) if first == file]
    linked.update(holder for number in kept for holder in holders[number])
    if spread and kept:
        root[:] = [*(every[number] for number in kept), *root.findall("{*}StructuredAnnotations")]
        tiff = resources.enter_context(_reopen(file, linked, root, resources))
    paths = frozenset(other.location for other in linked - {file} if not file.archive)
    return tiff, [{**_calibration(every[number]), **places[number], "linked": paths} for number in kept]


def _description(file: File, tiff: Any, hints: Hints) -> tuple[Element, str | None, set[File]] | None:
    """The XML of the whole set, this file's UUID if it states one, and the companion that holds the XML."""
    try:
        root = ElementTree.fromstring(tiff.ome_metadata)
    except ElementTree.ParseError:
        if len(tiff.pages) == 1:
            return None
        problem = "has damaged OME-XML; replace the file"
    else:
        stub = root.find("{*}BinaryOnly")
        if stub is None:
            uuids = [uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")]
            whole = len(set(uuids)) == 1  # whatever the file is called now
            return root, uuids[0] if whole else root.get("UUID"), set()
        companion = file.beside(stub.get("MetadataFile", ""))
        if companion is not None:
            return _companion(companion), root.get("UUID"), {companion}
        problem = f"is described by {stub.get('MetadataFile')}, which is missing; put that back"
    # Micro-Manager describes each file a second time, for ImageJ.
    if tiff.is_imagej or hints.axes:
        return None
    raise InputError(f"{file.name} {problem}, or say what its pages are with {option('axes')}.")


def _lost_identity(file: File, every: list[Element]) -> tuple[str | None, bool]:
    """The UUID of a file that was renamed, and whether it can be no other of the set.

    Micro-Manager's files do not state their own UUID, so it is that of a file that has gone missing.
    """
    layouts: dict[str | None, list[str]] = {}
    for image in every:
        pixels = image.findall("{*}Pixels")[0]
        blocks = pixels.findall("{*}TiffData")
        names = {uuid.text: uuid.get("FileName", "") for uuid in pixels.iterfind("{*}TiffData/{*}UUID")}
        sizes = {key: value for key, value in pixels.attrib.items() if key != "ID"}
        layout = str([sizes, _calibration(image), [block.attrib for block in blocks]])
        for uuid, name in names.items():
            if file.beside(name) is None:
                layouts.setdefault(uuid, []).append(layout if len(names) == 1 else name)
    # If several are missing, it does not matter which this is as long as they are whole and laid out alike.
    if len(set(map(tuple, layouts.values()))) != 1:
        raise InputError(
            f"{file.name} is none of the files that its own OME-XML lists; "
            "give it back the name that it was saved with."
        )
    return next(iter(layouts)), len(layouts) == 1


def _places(root: Element, every: list[Element]) -> list[Facts]:
    """The site of each image, and its well and plate if it is part of one."""
    places: dict[str | None, Facts] = {}
    plates = root.findall("{*}Plate")
    lengths = {image.get("ID"): int(image.findall("{*}Pixels")[0].get("SizeT", 1)) for image in every}
    for plate in plates:
        name = plate.get("Name") or plate.get("ID") if len(plates) > 1 else None
        acquisitions = {
            sample.get("ID"): number
            for number, acquisition in enumerate(plate.findall("{*}PlateAcquisition"))
            for sample in acquisition.findall("{*}WellSampleRef")
        }
        samples = {}
        for well in plate.findall("{*}Well"):
            label = well_at(int(well.attrib["Row"]), int(well.attrib["Column"]))
            for sample in well.findall("{*}WellSample[{*}ImageRef]"):
                image = sample.findall("{*}ImageRef")[0].get("ID")
                samples[image] = (label, acquisitions.get(sample.get("ID"), 0), lengths.get(image, 1))
        for image, (site, time) in zip(samples, number_acquisitions(samples.values()), strict=True):
            places[image] = {"site": site, "time": time, "well": samples[image][0], "plate": name}
    several = len(every) > 1
    unplaced = {"time": None, "well": None, "plate": None}
    return [
        places.get(image.get("ID"), {"site": site if several else None, **unplaced})
        for site, image in enumerate(every)
    ]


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


def _calibration(image: Element) -> Facts:
    pixels = image.findall("{*}Pixels")[0]
    names = distinct(channel.get("Name") or channel.get("Fluor") for channel in pixels.findall("{*}Channel"))
    x, y = (decimal(pixels.get(f"PhysicalSize{axis}")) for axis in "XY")
    size = stated(x, y, *(pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY"))
    return {"pixel_size": size, "channel_names": names}
