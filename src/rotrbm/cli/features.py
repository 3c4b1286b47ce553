"""``rotrbm features``."""

from functools import partial
from pathlib import Path
from typing import Annotated

from ._console import counted, say
from ._options import Device, Fitting, ImagesPath, ModelPath, Reading, Scheduler, output_option


def features(
    model: ModelPath,
    images: ImagesPath,
    /,
    *,
    output: Annotated[Path, output_option("FILE", "The table: .csv, .parquet, .npy or .h5ad.")],
    reading: Reading = Reading(),
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Write each image's features, angle, size and outlier score."""
    from .._spreading import spread_rows
    from ..analysis import tabulate
    from ..estimators import is_thread_safe
    from ..io import TableWriter
    from ._job import Job
    from ._outputs import check_table

    job = Job([model, images], reading, Fitting(), 0, device)
    check_table(output, features=True)
    job.will_write(output, output.with_suffix(".ids.csv") if output.suffix.lower() == ".npy" else None)
    with job.running_on(scheduler, output):
        job.ensure_reference()
        work = partial(tabulate, job.model, job.stack)
        with TableWriter(output) as writer:
            for table in spread_rows("Encoding", work, job.stack.walk(), True, is_thread_safe(job.model)):
                writer.write(*table)
    say(f"Wrote {' and '.join(map(str, writer.paths))}: {counted(writer.rows, 'row')}.")
