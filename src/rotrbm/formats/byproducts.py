"""Tell by their names the files that lie among a sample's images and are not further images of it."""

import re
from collections.abc import Collection, Mapping

#: MetaXpress ends each name with a code of its own.
GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

# These patterns see names in lower case, without their suffix.
_SUSPECT = re.compile(r"thumb|overlay|metadata/|f\d+o\d+$|(^|/)[ds]c_|_cam\d$|_m\d+_ch\d+$")
_THUMBNAIL = re.compile(r"(?<![^/])thumb(nail)?s/|_thumb(nail)?(?![a-z])")
_CELLOMICS = re.compile(r"(.*[a-z]\d\df\d+)([do])\d+")
_KEYENCE = re.compile(r"(.*)_(ch\d|overlay)")
_YOKOGAWA = re.compile(r"_t\d{4}f\d{3}l\d\da\d\dz\d+c\d\d$")
_CORRECTION = re.compile(r"^[ds]c_|_cam\d$|_m\d+_ch\d+$")
_LEICA = re.compile(r"(^|/)metadata/[^/]*(lut|leicalogo)$")
_ORIGINALS = (".czi", ".nd2", ".lif", ".svs", ".zarr")
# What Fiji, ZEN and NIS-Elements add to a file's name as they export its series and planes.
_EXPORTED = re.compile(r"(\.ome|_org|\.(czi|nd2|lif)( - .*)?|[-_ ]?(xy|ch|[sctzm])\d+)$")


def byproducts(stems: Mapping[str, str]) -> dict[str, str]:
    """What screening microscopes write beside their images, with the reason to leave each out.

    ``stems`` gives each file's name without its suffix. A name alone is never enough: the images that the
    file belongs to must be there too, so that a folder of thumbs or of overlays is still read.
    """
    suspects = {name: stem.lower() for name, stem in stems.items() if _SUSPECT.search(stem.lower())}
    if not suspects:
        return {}
    known = {GUID.sub("", stem.lower()) for stem in stems.values()}
    cellomics = {found[1] for found in map(_CELLOMICS.fullmatch, known) if found and found[2] == "d"}
    keyence = {found[1] for found in map(_KEYENCE.fullmatch, known) if found and found[2] != "overlay"}
    has_yokogawa = any(map(_YOKOGAWA.search, known))
    has_others = len(suspects) < len(stems)
    reasons = {}
    for name, coded in suspects.items():
        stem = GUID.sub("", coded)
        if _THUMBNAIL.search(stem) and (_THUMBNAIL.sub("", stem) in known or (stem != coded and has_others)):
            reasons[name] = "it is a thumbnail"
        elif re.sub(r"o\d+$", "", stem) in cellomics or stem.removesuffix("_overlay") in keyence - {stem}:
            reasons[name] = "it is an overlay on another image"
        elif has_yokogawa and _CORRECTION.search(stem.rpartition("/")[2]) and not _YOKOGAWA.search(stem):
            reasons[name] = "it is a dark frame or a shading correction"
        elif has_others and _LEICA.search(stem):
            reasons[name] = "it is part of Leica's metadata"
    return reasons


def exported(stems: Mapping[str, str], unreadable: Collection[str]) -> dict[str, str]:
    """The microscopes' files whose exports lie beside them, which would give each image twice."""
    originals = [name for name in stems if name in unreadable or name.lower().endswith(_ORIGINALS)]
    if not originals:
        return {}
    exports: dict[str, list[str]] = {}
    for name in stems.keys() - set(originals):
        for source in _possible_sources(stems[name].lower()):
            exports.setdefault(source, []).append(name)
    reasons = {}
    for name in originals:
        # A PNG or JPEG beside a file that can be read is a preview, and no reason to lose the file.
        copies = exports.get(stems[name].lower(), [])
        copies = [copy for copy in copies if name in unreadable or copy.lower().endswith((".tif", ".tiff"))]
        if copies:
            reasons[name] = f"its export {min(copies)} is read instead"
    return reasons


def _possible_sources(stem: str) -> set[str]:
    """What a file may be called, without its suffix, if this is the name of its export."""
    folder, _, base = stem.rpartition("/")
    sources = {folder} if folder.rpartition("/")[2] == base else set()  # ZEN makes a folder for each file
    shorter = _EXPORTED.sub("", stem)
    return {stem, *sources, *(_possible_sources(shorter) if shorter != stem else ())}
