"""A comparison's figures and its budget of pictures, for long names and for large screens."""

import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from analysis.plates import named
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from rotrbm.analysis.comparing.judging import judge
from rotrbm.analysis.comparing.replicates import Profiles, find_replicates
from rotrbm.report import _comparison_figures
from rotrbm.report._comparison_data import table_of
from rotrbm.report._comparison_pictures import _allowances
from rotrbm.report._lettering import width_of, wrapped
from rotrbm.tables import ROW_NAMES

LONG = "WWW a compound with a very long name " * 4


def screen(n_plates, n_rows, n_columns, n_drugs):
    """Drugs with long names, over ten decades of doses, on plates with long names."""
    rng = np.random.default_rng(0)
    rows = []
    for plate, row, column in itertools.product(range(n_plates), range(n_rows), range(n_columns)):
        well = f"{ROW_NAMES[row]}{column + 1:02}"
        drug = {0: f"{LONG} DMSO", 1: f"{LONG} reference"}.get(column, f"{LONG} {row % n_drugs}")
        name = f"{LONG * (n_plates > 1)}plate{plate}"
        rows.append((f"{name}/{well}.png", name, well, drug, (column > 1) * 10.0 ** (column % 10 - 6)))
    table = pd.DataFrame(rows, columns=["file", "plate", "well", "drug", LONG.strip()])
    controls = f"{LONG} DMSO", f"{LONG} reference"
    replicates = find_replicates(named(table["file"].tolist()), table, "drug", None, *controls, LONG.strip())
    doses = replicates.table["dose"].fillna(0).to_numpy()
    score = doses / (doses + 0.01) + replicates.is_positive + rng.normal(0, 0.03, len(table))
    measures = pd.DataFrame({"score": score, f"total_{LONG}": 1e7 + 1e6 * score, "area": 1 + score / 1e4})
    verdict, profiles = judge(replicates, Profiles(measures, rng.normal(size=(len(table), 2))))
    return verdict, table_of(verdict, profiles.measures).assign(flagged=lambda wells: wells.index == 5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("design", [(1, 3, 12, 1), (1, 32, 48, 1), (5, 16, 24, 2)])
def test_no_label_is_printed_over_another_or_cut_off(design):
    verdict, wells = screen(*design)
    colours = dict.fromkeys(verdict.replicates.levels, "#000000")
    names = []
    with matplotlib.rc_context(_comparison_figures._STYLE):
        for name, _, _, figure, _ in _comparison_figures.figures_of(verdict, wells, "score", colours):
            names.append(name)
            figure.set_dpi(200)
            drawn = []
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(Text, "draw", lambda text, _, drawn=drawn: drawn.append(text))
                FigureCanvasAgg(figure).draw()
            texts = [text for text in drawn if text.get_visible() and text.get_text()]
            boxes = [text.get_window_extent() for text in texts]
            pairs = itertools.combinations(range(len(boxes)), 2)
            assert [(texts[a], texts[b]) for a, b in pairs if boxes[a].fully_overlaps(boxes[b])] == []
            corners = np.array([box.get_points() for box in boxes])
            assert corners.min() >= 0 and (corners <= figure.bbox.size).all(), name
    assert names == ["heatmap", "dose-curves", "dots"]


def test_a_long_name_keeps_its_end():
    text = wrapped(f"{LONG} 10 nM", 1.6)
    assert text.endswith("10 nM") and text.count("\n") == 2 and 1.2 < width_of(text) <= 1.6


@pytest.mark.parametrize("count", [6, 96, 20 * 96, 20 * 384, 20 * 1536])
def test_the_pictures_of_any_screen_fit_the_budget(count):
    n_needed = np.bincount(np.arange(1000) * 7 % count, minlength=count)
    favoured = np.arange(count)[::-3]
    allowances = _allowances(n_needed, favoured, 5)
    assert allowances.sum() <= 38e6 and allowances[favoured[:20]].min() >= 20_000
    assert allowances[n_needed > 0].min() >= 2_500
    assert allowances.all() == (count <= 20 * 384)
