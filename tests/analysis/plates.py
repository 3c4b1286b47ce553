"""Sets of images that have only a table, for tests of the design of an experiment."""

import numpy as np
import pandas as pd

from rotrbm.images import ImageSet
from rotrbm.tables import locate


def named(fields, objects=0):
    """The images of these files or pages, or so many objects of each."""
    files, _, pages = zip(*(name.partition("#") for name in fields), strict=True)
    obs = locate(files).assign(file=files).set_axis(pd.Index(fields, name="id"))
    if any(pages):
        obs["page"] = list(map(int, pages))
    if objects:
        obs = obs.assign(field=fields).loc[np.repeat(fields, objects)]
        obs["object"] = np.tile(np.arange(objects) + 1, len(fields))
        obs.index = pd.Index(obs["field"] + "#obj" + obs["object"].astype(str), name="id")
    images = ImageSet(np.zeros((len(obs), 2, 2)))
    images._obs = obs
    return images
