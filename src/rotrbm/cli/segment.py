"""``rotrbm segment``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from .._errors import InputError
from .._messages import warn
from ._console import counted, say
from ._options import ImagesPath, Reading, Scheduler, output_option

# These choose among objects and channels, or cut them out, which the commands that read the masks do.
_NOT_FOR_FIELDS = (
    "masks",
    "cell_masks",
    "points",
    "tiles",
    "box",
    "crop",
    "channels",
    "min_area",
    "max_area",
    "exclude_edge",
)


def segment(
    images: ImagesPath,
    /,
    *,
    output: Annotated[Path, output_option("DIR", "For masks/, which --masks reads, and outlines/.")],
    reading: Reading = Reading(),
    scheduler: Scheduler = None,
) -> None:
    """Find the nuclei in fluorescent or stained fields. Write their masks, and outlines to check by eye."""
    from ..images import Options
    from ..objects.nuclei import implausible
    from ..report.outlines import write_outlines
    from ._image_job import ImageJob
    from ._outputs import check_file, check_outside

    for name in _NOT_FOR_FIELDS:
        if reading.has(name):
            flag = "--" + name.replace("_", "-")
            raise InputError(f"segment finds all nuclei of whole fields; give {flag} to the next command.")
    find = None if reading.find is None else str(reading.find)
    Options(find=find or "all", diameter=reading.diameter)  # for its checks
    job = ImageJob([images], replace(reading, find=None, diameter=None))
    check_file(output / "fields.csv", job.inputs)
    for folder in (output / "masks", output / "outlines"):
        check_outside(folder, images)
    with job.running_on(scheduler, output / "segment"):
        table = write_outlines(output, job.stack, find, reading.diameter, verbose=True)

    found = table[table["objects"] > 0]
    sentence = f"Found {counted(table['objects'].sum(), 'object')} in {counted(len(table), 'field')}"
    if len(found):
        sentence += f", taking nuclei to be about {found['diameter'].median():.0f} pixels across"
    say(f"{sentence}.")
    if len(found) < len(table):
        say(f"No nucleus was found in {counted(len(table) - len(found), 'field')}.")
    say(f"Wrote {output}. Check the pictures in {output / 'outlines'}, then give --masks {output / 'masks'}")
    doubts = implausible(table["doubt"][table["doubt"] != ""].to_dict(), len(table))
    if doubts is not None:
        warn(doubts)
