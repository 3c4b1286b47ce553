"""``rotrbm features``."""

from pathlib import Path
from typing import Annotated

from ._console import counted, say
from ._options import Device, Fitting, ImagesPath, ModelPath, Reading, option, output_option


def features(
    model: ModelPath,
    images: ImagesPath,
    /,
    *,
    output: Annotated[Path, output_option("FILE", "The table: .csv, .parquet, .npy or .h5ad.")],
    reading: Reading = Reading(),
    device: Device = None,
    scheduler: Annotated[
        str | None, option("ADDRESS", "Compute on this Dask cluster; a rerun resumes.")
    ] = None,
) -> None:
    """Write each image's features, angle, size and outlier score."""
    from .._progress import progress
    from .._runs import fingerprint
    from ..analysis import chunks, tabulate
    from ..distributed.extraction import Parts, extract
    from ..images import Features
    from ..io import TableWriter
    from ._job import Job
    from ._outputs import check_table

    job = Job([model, images], reading, Fitting(), 0, device)
    check_table(output, features=True)
    job.will_write(output, output.with_suffix(".ids.csv") if output.suffix.lower() == ".npy" else None)
    job.ensure_reference()
    places = chunks(job.stack)
    parts = None
    if scheduler is not None:
        folder = output.with_name(f"{output.name}.parts")
        if job.reads_from(folder):  # the parts would be taken for images, unless they are hidden
            folder = folder.with_name(f".{folder.name}")
        key = fingerprint(map(Path.resolve, job.files()), reading, job.stack.ids.tolist())
        parts = Parts(folder, key[:16])
        if finished := sum(map(parts.has, places)):
            say(f"Resuming: {finished} of {counted(len(places), 'part')} are already in {parts.folder}.")
        extract(scheduler, tabulate, (job.model, job.stack), places, parts)
    step = "Writing" if parts else "Encoding"
    with TableWriter(output) as writer, progress(step, len(job.stack)) as advance:
        for rows in places:
            if parts:
                table = Features(*parts.read(rows), job.stack.take(rows).obs)
            else:
                table = tabulate(job.model, job.stack, rows)
            writer.write(*table)
            advance(rows.stop - rows.start)
    if parts:
        parts.remove()
    say(f"Wrote {' and '.join(map(str, writer.paths))}: {counted(writer.rows, 'row')}.")
