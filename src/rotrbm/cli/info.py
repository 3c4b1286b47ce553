"""``rotrbm info``."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError, MissingExtraError
from .._messages import counted, option, some
from ._console import printable
from ._options import Reading, argument, switch

if TYPE_CHECKING:
    from ..images.inventory import Inventory

#: The options whose effect shows in a file's header. Any other needs the pixels.
_FROM_HEADERS = {"axes", "key", "channels", "channel_files", "project"}
_SHOWN = 12


def info(
    images: Annotated[Path, argument("IMAGES", "A folder, archive or file of images, or a .rotrbm file.")],
    /,
    *,
    reading: Reading = Reading(),
    everything: Annotated[bool, switch("Cut no list short.", name="--all")] = False,
) -> None:
    """Say what rotrbm sees: axes, channels, depth, pixel size and wells, and what it leaves out and why.

    It reads only headers. With an option such as --masks or --tiles, it reads the pixels too, to count.

    Of a model, a classifier or an assay, it says how that was made.
    """
    if _is_model(images):
        _of_model(images, reading, everything)
    else:
        _of_images(images, reading, everything)


def _is_model(path: Path) -> bool:
    """From Python, a model may have been saved under any name."""
    from safetensors import SafetensorError, safe_open

    if path.is_file():
        with suppress(SafetensorError, OSError), safe_open(path, "numpy"):
            return True
    return path.suffix == ".rotrbm"


def _of_model(path: Path, reading: Reading, everything: bool) -> None:
    from ..estimators import load
    from ..report.origin import describe_model

    for name, value in reading.given().items():
        raise InputError(f"{option(name, value)} is for reading images, and {path} is a model; leave it out.")
    first, *others = describe_model(load(path), None if everything else _SHOWN)
    print(*map(printable, [f"{path}: {first}", *others]), sep="\n")


def _of_images(images: Path, reading: Reading, everything: bool) -> None:
    from ..images import open_images
    from ..images.inventory import take_inventory
    from ..images.settings import Options

    given = reading.given()
    found = take_inventory(images, Options(**given), verbose=True)
    outcome = []
    if given.keys() - _FROM_HEADERS:
        try:
            opened = open_images(images, verbose=True, **given)
            outcome = [
                "",
                f"These options give {counted(len(opened), 'image')}.",
                opened.reader.settings.describe(),
            ]
        except (InputError, MissingExtraError) as error:
            found.problems = list(dict.fromkeys([*found.problems, str(error)]))
    n_files = len({series["file"] for series in found.series})
    n_images = sum(series["count"] for series in found.series)
    limit = None if everything else _SHOWN
    print(printable(f"{images}: {counted(n_images, 'image')} in {counted(n_files, 'file')}"))
    for line in [*_contents(found, limit), *_omissions(found, limit), *outcome]:
        print(printable(line))


def _contents(found: "Inventory", limit: int | None) -> Iterator[str]:
    if not found.series:
        return
    kinds = found.kinds()
    shown = kinds.head(limit or len(kinds)).astype(str)
    widths = [max(map(len, [name, *shown[name]])) for name in shown]
    yield ""
    for cells in [list(shown), *shown.to_numpy().tolist()]:
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()
    yield from _rest(len(kinds) - len(shown))
    places = found.places()
    wells = places[places["well"] != ""].drop_duplicates()
    yield ""
    if wells.empty:
        yield "Wells: none are stated in the files or their names."
        return
    names = sorted(set(wells["well"]), key=lambda well: (len(well), well))
    span = " to ".join(dict.fromkeys([names[0], names[-1]]))
    yield f"Wells: {len(wells):,} ({span}), on {counted(wells['plate'].nunique(), 'plate')}."
    without = places.index[places["well"] == ""].unique().tolist()
    if without:
        yield f"No well is known for {some(without, 3 if limit else len(without))}."


def _omissions(found: "Inventory", limit: int | None) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in found.left_out:
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        yield from ("", "Left out:")
    for reason, names in list(by_reason.items())[:limit]:
        yield f"  Because {reason}: {some(names, 3 if limit else len(names))}"
    yield from _rest(len(by_reason) - (limit or len(by_reason)))
    if found.problems:
        yield from ("", "A command would stop at:")
    yield from (f"  {problem}" for problem in found.problems[:limit])
    yield from _rest(len(found.problems) - (limit or len(found.problems)))


def _rest(count: int) -> list[str]:
    return [f"  ... and {count:,} more, which --all shows."] if count > 0 else []
