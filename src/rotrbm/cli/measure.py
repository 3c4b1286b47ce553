"""``rotrbm measure``."""

from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from ._console import counted, say
from ._options import Fitting, ImagesPath, Reading, Scheduler, TableOrStdout, option

if TYPE_CHECKING:
    from ..analysis.measuring.measurements import Measurer


def measure(
    images: ImagesPath,
    /,
    *,
    reading: Reading = Reading(),
    output: TableOrStdout = None,
    framing: Annotated[
        str, option("KIND", "Without masks: object (on a background), frame (full) or auto.")
    ] = "auto",
    scheduler: Scheduler = None,
) -> None:
    """Write each object's area, axes, shape and intensities, in the units of its file. Needs no model."""
    from ..analysis.measuring.measurements import Measurer
    from ._job import Job
    from ._outputs import check_table, write_parts

    job = Job([images], reading, Fitting(framing=framing), 0, None)
    if framing == "frame" and (reading.masks is not None or reading.find is not None):
        raise InputError(
            "--framing frame measures whole images, not the objects of --masks or --find; leave it out."
        )
    check_table(output)
    job.will_write(output)
    with job.running_on(scheduler, output):
        measurer = Measurer(job.stack, framing)
        say(what_is_measured(measurer))
        rows = write_parts(output, measurer.parts(verbose=True))
    if output is not None:
        say(f"Wrote {output}: {counted(rows, 'row')}.")


def what_is_measured(measurer: "Measurer") -> str:
    unit = "pixels" if measurer.unit == "px" else measurer.unit
    cure = "To measure objects, give --find or --masks"
    if measurer.framing == "frame":
        return f"The images are full frames, so they have intensities and no shape. {cure}."
    if measurer.framing == "crowded":
        return (
            "The objects do not stand clear of their surround, so their area and shape are left empty, and "
            f"intensities are of whole images. {cure}, or --framing object for rough outlines."
        )
    subject = "the objects of the masks" if measurer.masked else "the object that stands out in each image"
    sentence = f"Measuring {subject}, with lengths in {unit}."
    if measurer.masked and not measurer.of_nuclei:
        sentence += " They are not taken for nuclei, and have no cytoplasm; --nuclei gives them one."
    return sentence
