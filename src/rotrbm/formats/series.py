"""Tell by their names the series of a file that are no further images of the specimen."""

import re
from collections.abc import Sequence

from .._messages import Skipped

# Bio-Formats gives these names in whatever format it converts to, at times after the name of the file.
_PHOTOGRAPH = re.compile(r"(.*\W)?(label|macro|macro mask|overview|thumbnail) image\]?", re.IGNORECASE)
# A user may give a bare word to any image, so it counts only on a slide.
_BARE_PHOTOGRAPH = re.compile(r"label|macro|overview|thumbnail", re.IGNORECASE)
# LAS X keeps the tiles of R1 beside R1_Merged, which its earlier versions call R1_Merging001.
_MERGED = re.compile(r"[_ ]Merg(ed|ing)[_ ]?\d*$")


def not_specimens(file_name: str, names: Sequence[str], is_slide: bool = False) -> dict[int, Skipped]:
    """The numbers of the series to leave out, with the reasons. A file's only kind of series is kept."""
    photographs = {number for number, name in enumerate(names) if _PHOTOGRAPH.fullmatch(name)}
    if is_slide or photographs:
        photographs |= {number for number, name in enumerate(names) if _BARE_PHOTOGRAPH.fullmatch(name)}
    known = set(names)
    reasons = {}
    for number, name in enumerate(names):
        tiles = _MERGED.sub("", name)
        if number in photographs and len(photographs) < len(names):
            reasons[number] = "it is the scanner's picture of the slide"
        elif tiles != name and tiles in known:
            reasons[number] = "it is a merged copy of tiles that are read"
    return {number: Skipped(f"{file_name}: {names[number]}", reason) for number, reason in reasons.items()}
