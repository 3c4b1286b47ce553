"""``rotrbm fit``."""

import os
from pathlib import Path
from typing import Annotated

from ._console import counted, say
from ._options import Device, Fitting, ImagesPath, Reading, Seed, output_option, switch


def fit(
    images: ImagesPath,
    /,
    *,
    output: Annotated[Path, output_option("MODEL", "The model file to write.")],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    seed: Seed = 0,
    device: Device = None,
    distributed: Annotated[bool, switch("RBMs: train together with the other ranks of torchrun.")] = False,
) -> None:
    """Learn a model from images. No labels are needed."""
    from ..estimators import save_keeping
    from ._job import Job

    job = Job([images], reading, fitting, seed, device)
    job.will_save_to(output)
    model = job.fitted(distributed)
    if distributed and os.environ.get("RANK") != "0":
        return  # all ranks hold the same model, and the first one writes it
    job.ensure_reference()
    if kept := save_keeping(model, output):
        say(f"The classifier that was at {output} is kept as {kept}.")
    say(f"Wrote {output}: {type(model).__name__}, {counted(len(model.get_feature_names_out()), 'feature')}.")
