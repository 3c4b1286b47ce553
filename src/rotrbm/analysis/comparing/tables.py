"""The tables of a comparison."""

import numpy as np
import pandas as pd

from .contrasts import Difference
from .replicates import Profiles, Replicates
from .statistics.curves import Curve
from .verdict import Verdict


def image_table(replicates: Replicates, ids: np.ndarray) -> pd.DataFrame:
    """The first columns of the table of images, with no ``cluster`` yet."""
    owners = replicates.table.rename_axis("replicate").reset_index()[["replicate", "group"]]
    owners = owners.reindex(replicates.of_image, fill_value="").reset_index(drop=True)
    return pd.DataFrame({"id": ids}).join(owners).assign(cluster="")


def profile_table(replicates: Replicates, profiles: Profiles) -> pd.DataFrame:
    """As pycytominer infers them, columns start with ``Metadata_`` or with a compartment."""
    table = replicates.metadata.rename(columns=lambda name: f"Metadata_{name.removeprefix('Metadata_')}")
    for name, values in (("Replicate", replicates.table.index), ("Object_Count", replicates.table["images"])):
        table[f"Metadata_{name}_2" if f"Metadata_{name}" in table else f"Metadata_{name}"] = np.array(values)
    features = pd.DataFrame(profiles.features, dtype=np.float32).add_prefix("f")
    return table.join(profiles.measures.join(features).add_prefix("Cells_"))


def difference_table(verdict: Verdict) -> pd.DataFrame:
    rows = [] if verdict.overall is None else [("", *verdict.overall)]
    rows += [(pair.group, *one) for pair in verdict.contrasts for one in (pair.features, *pair.measures)]
    table = pd.DataFrame(rows, columns=["group", *Difference._fields]).round({"effect": 4})
    return table[["measure", "group", *Difference._fields[1:]]]


def score_table(verdict: Verdict, profiles: Profiles) -> pd.DataFrame | None:
    """The wells of a failed plate keep their rows, without a score."""
    replicates = verdict.replicates
    if verdict.hits is None:
        return None
    wells = replicates.table.reset_index()
    table = pd.DataFrame({"well": wells["well"].where(wells["well"] != "", wells["name"])})
    table["score"] = np.where(replicates.is_used, profiles.measures.get("score", np.nan), np.nan).round(4)
    table = table.join(replicates.metadata.drop(columns="well", errors="ignore"), rsuffix="_2")
    if replicates.plates.any() and "plate" not in table:
        table["plate"] = wells["plate"]
    return table.join(verdict.hits.round({"z": 2}), lsuffix="_2")


def quality_table(verdict: Verdict) -> pd.DataFrame | None:
    """Failed plates count here, as they do not in the verdict, since this is the record of the assay."""
    quality = verdict.quality
    if quality is None:
        return None
    if verdict.quality_with_failed is not None:
        quality = verdict.quality_with_failed.loc[quality.index].assign(without_failed=quality["z_prime"])
    return quality.round(4).reset_index()


def curve_table(verdict: Verdict) -> pd.DataFrame:
    rows = [(*key, verdict.dose_unit(key[0]), *curve) for key, curve in verdict.curves.items()]
    table = pd.DataFrame(rows, columns=["group", "measure", "unit", *Curve._fields])
    table = table.sort_values("measure", key=lambda names: names != "score", kind="stable")
    names = ["group", "measure", "ec50", "low", "high", "unit", "hill", "start", "end", "note", "peak"]
    return table[names].reset_index(drop=True)
