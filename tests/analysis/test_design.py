"""Position, failed plates, doses and hits, on plates that are drawn as pictures."""

import numpy as np
import pandas as pd
import pytest
from analysis.plates import laid_out, verdict_on

from rotrbm import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OUTER_DRUGS = ["." * 12, *["c" * 12] * 2, *["a...cccc...b"] * 4]
SCREEN = ["cxxxxxxxxxxc"] * 8


@pytest.mark.parametrize(
    ("effect", "kind"),
    [
        (lambda table: table["across"] % 11 == 0, "an edge effect"),
        (lambda table: table["across"] / 11, "a gradient"),
    ],
)
def test_an_effect_of_position_is_taken_out_and_a_drug_is_left(effect, kind):
    table = laid_out(*OUTER_DRUGS)
    inert = verdict_on(table, 20 * effect(table))
    assert inert.differ is False and inert.position[0] == kind
    active = verdict_on(table, 20 * effect(table) + 20 * (table["drug"] == "a"))
    assert [one.group for one in active.contrasts if one.p < 0.05] == ["a"]


def test_a_flat_plate_is_left_as_it_is():
    table = laid_out(*OUTER_DRUGS)
    verdict = verdict_on(table, 12 * (table["drug"] == "a"))
    assert verdict.differ and verdict.position == verdict.confounded == ()


def test_a_dose_series_along_a_row_is_no_gradient():
    table = laid_out("c" * 12, *["c12345678..c"] * 3, "." * 12, "c" * 12)
    verdict = verdict_on(table, (40 * table["dose"] / (table["dose"] + 30)).fillna(0), dose="dose")
    assert verdict.position == ()
    assert verdict.curves["drug", "area"].ec50 == pytest.approx(30, rel=0.3)


def test_a_layout_that_cannot_tell_position_from_treatment_is_named():
    table = laid_out(*["a....cc....."] * 6)
    verdict = verdict_on(table, 12 * (table["drug"] == "a"))
    assert verdict.text().count("The layout cannot tell position from treatment for a,") == 1


def test_inert_wells_as_far_out_clear_a_drug():
    table = laid_out(*["ba...cc....."] * 6)
    verdict = verdict_on(table, 12 * (table["drug"] == "a"))
    assert verdict.differ and verdict.confounded == ()


@pytest.mark.parametrize(("window", "reason"), [(0, "do not differ"), (-30, "are swapped")])
def test_a_plate_whose_controls_fail_is_named(window, reason):
    table = laid_out(*["cpab"] * 4, plates=3)
    response = table["drug"].isin(["positive", "a"]) * np.where(table["plate"] == "plate2", window, 30)
    verdict = verdict_on(table, response, positive="positive")
    (warning,) = verdict.warnings()
    assert warning.startswith(f"The plate plate2 has failed: its controls {reason}")
    assert [len(side) for side in verdict.contrasts[0].sides] == [8, 8]


def test_two_plates_that_disagree_are_refused():
    table = laid_out(*["cpab"] * 4, plates=2)
    response = (table["drug"] == "positive") * np.where(table["plate"] == "plate2", -30, 30)
    with pytest.raises(InputError, match="swapped on one or the other"):
        verdict_on(table, response, positive="positive")


def test_z_prime_of_two_wells_against_two_has_a_wide_interval():
    def interval(n_rows):
        table = laid_out(*["cpa"] * n_rows)
        quality = verdict_on(table, 16 * (table["drug"] == "positive"), positive="positive").quality
        return quality.loc["area", "high"] - quality.loc["area", "low"]

    assert interval(2) > 5 * interval(8) > 0


def test_more_wells_do_not_help_a_drug_that_is_alone_on_its_plate():
    shared, alone = laid_out(*["ab"] * 5), laid_out(*["d"] * 5).assign(plate="plate2")
    table = pd.concat([shared, alone], ignore_index=True)
    assert (
        "alone on its plates. More wells there would not help"
        in verdict_on(table, np.zeros(15), control=None).text()
    )


@pytest.mark.parametrize("positive", [None, "positive"])
def test_the_hits_of_single_wells_are_the_active_ones(positive):
    table = laid_out(*SCREEN[:4], *["cxxxxxxxxpxc" if positive else SCREEN[0]] * 4)
    active = ["B03", "D07", "G05"]
    growth = 40 * (table["well"].isin(active) | (table["drug"] == "positive"))
    verdict = verdict_on(table, growth, positive=positive)
    hits = verdict.hits.set_axis(verdict.replicates.table["well"])
    assert sorted(hits.index[hits["hit"]]) == sorted(hits.index[hits["rank"].fillna(99) <= 3]) == active
    assert verdict.text().startswith(f"3 of {76 if positive else 80} wells are hits")


def test_a_screen_of_inert_compounds_seldom_has_a_hit():
    table = laid_out(*SCREEN)
    assert sum(verdict_on(table, np.zeros(96), seed=seed).differ for seed in range(8)) <= 1
