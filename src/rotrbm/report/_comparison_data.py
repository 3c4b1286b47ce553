"""What the page of a comparison knows of each replicate."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from ..analysis.comparing.verdict import Verdict
from ..analysis.measuring.measurements import kind_and_channel
from ._colouring import COLOUR_MAP
from ._comparison_figures import axis_label
from ._heat_maps import colour_range, layout_of, plate_titles

#: The page holds about so many values of measures: all of them, or for a large screen the clearest.
_MOST_VALUES = 250_000
_N_BINS = 16
#: So many of each control's replicates on each plate stand beside the others, and get more room.
_N_CONTROLS_SHOWN = 2
_MAD_TO_SD = 1.4826


def table_of(verdict: Verdict, measures: pd.DataFrame) -> pd.DataFrame:
    """A row for each replicate: its design, its ``treatment`` in words, its measures, and its marks."""
    table = verdict.replicates.table.rename_axis("replicate").reset_index()
    doses = (table["dose"].map("{:g}".format) + " " + table["dose_unit"]).str.rstrip()
    has_dose = table["dose"].notna() & (table["role"] == "")
    table["treatment"] = table["group"].mask(has_dose, table["group"] + " " + doses)
    table["flagged"] = table["replicate"].isin(verdict.flagged["replicate"])
    hits = verdict.hits
    for name, unknown in {"z": np.nan, "hit": False, "rank": 0}.items():
        table[name] = unknown if hits is None else hits[name].to_numpy(type(unknown), na_value=unknown)
    return table.join(measures)


def measures_of(verdict: Verdict, wells: pd.DataFrame, known: pd.Index) -> list[str]:
    """The ``known`` measures that the page offers, from the one that its heat map starts with."""
    first = verdict.clearest[:2]
    if wells["z"].notna().any():
        # Without a score or tests, only the z tells what happened in a well.
        first.insert(len(first) if verdict.is_scored or np.isfinite(verdict.p) else 0, "z")
    first += [name for name in known if name == "objects_per_field"]
    names = list(dict.fromkeys([*first, *known]))
    return names[: max(len(first), _MOST_VALUES // len(wells))]


def ranked_hits(wells: pd.DataFrame) -> pd.DataFrame:
    return wells[wells["hit"]].sort_values("rank")


def oddest_first(wells: pd.DataFrame, measure: str) -> np.ndarray:
    """The replicates, from the one furthest from its treatment's median, or if alone from that of all."""
    alike = wells.groupby("treatment")[measure]
    usual = alike.transform("median").where(alike.transform("size") > 1, wells[measure].median())
    return np.argsort(-(wells[measure] - usual).abs().fillna(0).to_numpy(), kind="stable")


def favoured(wells: pd.DataFrame, measure: str) -> np.ndarray:
    """The replicates that someone is likely to open. Controls, hits, flagged and odd ones take turns."""
    controls = wells[(wells["role"] != "") & (wells["images"] > 0)]
    controls = controls.groupby(["plate", "stratum", "role"]).cumcount().sort_values(kind="stable")
    lists = [
        controls.index[controls < _N_CONTROLS_SHOWN],
        ranked_hits(wells).index,
        wells.index[wells["flagged"]],
        oddest_first(wells, measure)[: len(wells) // 20],
    ]
    turns = np.concatenate([np.arange(len(one)) for one in lists])
    return pd.unique(np.concatenate(lists)[np.argsort(turns, kind="stable")])


def data_of(
    verdict: Verdict, wells: pd.DataFrame, measures: list[str], scores: np.ndarray | None
) -> dict[str, Any]:
    """What the scripts read as ``data``, but for the pictures. Each list has an item for each replicate."""
    replicates = verdict.replicates
    codes, treatments = pd.factorize(wells["treatment"])
    flags = verdict.flagged.groupby("replicate")[["field", "flag"]].agg(list)
    rows = replicates.table.index.get_indexer(flags.index)
    layout = layout_of(wells)
    return {
        "noun": replicates.noun,
        "nouns": verdict.nouns,
        "things": replicates.things,
        "ids": wells["replicate"].tolist(),
        "treatments": treatments.tolist(),
        "treatment": codes.tolist(),
        "role": wells["role"].map({"": 0, "negative": 1, "positive": 2}).tolist(),
        "plate": replicates.plates.tolist(),
        "stratum": replicates.strata.tolist(),
        "plates": list(plate_titles(replicates).values()),
        "failed": [replicates.failed_plates.get(name, "") for name in plate_titles(replicates)],
        "counts": wells["images"].tolist(),
        "hits": ranked_hits(wells).index.tolist(),
        "flags": {
            int(row): dict(zip(*own, strict=True)) for row, own in zip(rows, flags.to_numpy(), strict=True)
        },
        "first": int(oddest_first(wells, measures[0])[0]),
        "measures": [_measure(verdict, wells, name) for name in measures],
        "histograms": None if scores is None else _histograms(scores, replicates.of_image, len(wells)),
        "shape": None if layout is None else layout.shape,
        "places": None if layout is None else (layout.places @ [layout.shape[1], 1]).tolist(),
        "ramp": [to_hex(colour) for colour in matplotlib.colormaps[COLOUR_MAP](np.linspace(0, 1, 64))],
    }


def _measure(verdict: Verdict, wells: pd.DataFrame, name: str) -> dict[str, Any]:
    values = wells[name].where(np.isfinite(wells[name]))
    # How far replicates of one treatment usually lie from their mean tells how odd a difference is.
    alike = values.groupby(wells["treatment"])
    sizes = alike.transform("count")
    deviations = ((values - alike.transform("mean")) * np.sqrt(sizes / (sizes - 1)))[sizes > 1].abs().dropna()
    return {
        "key": name,
        "name": verdict.name(name),
        "channel": kind_and_channel(name)[1],
        "label": axis_label(verdict, name),
        "unit": "%" if name in verdict.shares else verdict.units.get(name, ""),
        "range": colour_range(values),
        "spread": float(_MAD_TO_SD * deviations.median()) if len(deviations) else 0,
        "values": [float(f"{value:.4g}") if value == value else None for value in values.tolist()],
    }


def _histograms(scores: np.ndarray, owners: np.ndarray, count: int) -> dict[str, Any] | None:
    """The ``ends`` of the axis, and the percent of each replicate's cells in each bin. End bins are open."""
    known = np.isfinite(scores) & (owners >= 0)
    if not known.any():
        return None
    low, high = np.percentile(scores[known], [1, 99])
    ends = min(float(low), 0), max(float(high), 1)
    bins = np.digitize(scores[known], np.linspace(*ends, _N_BINS + 1)[1:-1])
    counts = np.bincount(owners[known] * _N_BINS + bins, minlength=count * _N_BINS).reshape(count, _N_BINS)
    percents = np.ceil(100 * counts / counts.sum(axis=1, keepdims=True).clip(1))
    return {"ends": ends, "percents": percents.astype(int).tolist()}
