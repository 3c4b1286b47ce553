"""Sets of images that have only a table, for tests of the design of an experiment."""

import numpy as np
import pandas as pd

from rotrbm.analysis.comparing.cells import noise_of
from rotrbm.analysis.comparing.judging import judge
from rotrbm.analysis.comparing.replicates import Profiles, find_replicates
from rotrbm.analysis.comparing.scoring import score_images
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


def laid_out(*layout, plates=1, **marks):
    """A plate map from a picture. A dot is an unused well, digits are doses, and x is any compound.

    ``down`` and ``across`` are a well's row and column from 0, and ``mark`` is its letter.
    """
    marks = {"c": "DMSO", "p": "positive"} | marks
    wells = [
        (f"plate{plate + 1}", f"{chr(65 + down)}{across + 1:02}", down, across, mark)
        for plate in range(plates)
        for down, line in enumerate(layout)
        for across, mark in enumerate(line)
        if mark != "."
    ]
    table = pd.DataFrame(wells, columns=["plate", "well", "down", "across", "mark"])
    is_dosed = table["mark"].str.isdigit()
    table["drug"] = table["mark"].replace(marks).mask(is_dosed, "drug")
    table["drug"] = table["drug"].mask(table["mark"] == "x", table["plate"] + table["well"])
    table["dose"] = 3.0 ** (pd.to_numeric(table["mark"].where(is_dosed)) - 1)
    return table


def verdict_on(table, growth, by="drug", control="DMSO", cells=20, seed=0, **options):
    """The verdict on cells whose area is 100 plus their well's ``growth``. Wells scatter by about 2."""
    rng = np.random.default_rng(seed)
    files = (table["plate"] + "/" + table["well"] + "_s1.tif").tolist()
    metadata = table.drop(columns=["down", "across", "mark"])
    replicates = find_replicates(named(files, cells), metadata, by, control=control, **options)
    features = np.repeat(rng.normal(0, 0.1, (len(table), 12)), cells, axis=0)
    features += rng.normal(size=features.shape)
    features[:, 0] += np.repeat(np.asarray(growth, float), cells) / 8
    means = replicates.mean(pd.DataFrame(features)).to_numpy()
    measures = pd.DataFrame({"area": 100 + 8 * means[:, 0], "solidity": 0.9 + means[:, 1] / 50})
    noise = None
    if control is not None:
        scored = score_images(replicates, means, features.astype(np.float32), rng)
        replicates, noise = scored.replicates, noise_of(scored, means, features)
        if scored.scores is not None:
            measures["score"] = replicates.mean(pd.DataFrame(scored.scores))[0]
    return judge(replicates, Profiles(measures, means), seed, noise)[0]
