"""Scores, Z′, plates and dose curves, from simulated features."""

import numpy as np
import pandas as pd
import pytest
from analysis.plates import named
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

from rotrbm import InputError
from rotrbm.analysis.comparing.judging import judge
from rotrbm.analysis.comparing.quality import z_primes
from rotrbm.analysis.comparing.replicates import Profiles, find_replicates
from rotrbm.analysis.comparing.scoring import score_images
from rotrbm.analysis.comparing.statistics.curves import fit_curve

pytestmark = pytest.mark.filterwarnings("error")

DOSES = np.repeat([0, 0, 1, 3, 10, 30, 100, 300], 3).astype(float)
ROLES = {"control": "role=negative", "positive": "role=positive"}


def hill(doses, ec50=15, slope=1.4, start=0, end=1):
    return start + (end - start) * doses**slope / (doses**slope + ec50**slope)


def plate_map():
    """Four rows: a negative control, six doses and a positive control."""
    columns = [
        ("DMSO", 0, "negative"),
        *(("drug", dose, "") for dose in DOSES[6::3]),
        ("best", "", "positive"),
    ]
    rows = [(f"{row}{k:02}", *cells) for row in "ABCD" for k, cells in enumerate(columns, 1)]
    return pd.DataFrame(rows, columns=["well", "drug", "dose", "role"])


def experiment(plates=1, cells=30, table=None, **options):
    table = plate_map() if table is None else table
    files = [f"plate{plate}/{well}_s1.tif" for plate in range(plates) for well in plate_map()["well"]]
    return find_replicates(named(files, cells), table, **{"by": "drug", "dose": "dose"} | ROLES | options)


def judged(replicates, strength, width=30):
    """Responding cells differ in one feature and in area. Each plate has its own offset and gain."""
    rng = np.random.default_rng(0)
    owners = replicates.of_image
    share = np.where(replicates.groups == replicates.positive, 1, hill(replicates.table["dose"].to_numpy()))
    responds = rng.random(len(owners)) < share[owners]
    features = rng.normal(size=(len(owners), width)) + rng.normal(0, 0.2, (len(share), width))[owners]
    features += rng.normal(0, 3, (3, width))[replicates.plates[owners]]
    features[:, 0] += strength * responds
    area = (100 + 5 * strength * responds + rng.normal(0, 10, len(owners))) * (1 + replicates.plates[owners])
    means = replicates.mean(pd.DataFrame(features)).to_numpy()
    replicates, _, scores, _ = score_images(replicates, means, features.astype(np.float32), rng)
    return judge(replicates, Profiles(replicates.mean(pd.DataFrame({"area": area, "score": scores})), means))


@pytest.mark.slow
@pytest.mark.parametrize("plates", [1, 3])
def test_a_screen_gives_scores_z_primes_and_the_true_ec50(plates):
    replicates = experiment(plates)
    verdict, profiles = judged(replicates, strength=6)
    means = profiles.measures.groupby([replicates.groups, replicates.plates]).mean()
    assert_allclose(means.loc["negative", "score"], 0, atol=1e-9)
    assert_allclose(means.loc["positive", "score"], 1)
    assert_allclose(means.loc["positive", "area"] / means.loc["negative", "area"].mean(), 1.3, atol=0.04)
    assert np.ptp(means.loc["negative", "area"]) < 1e-9
    assert verdict.quality.loc["score", "z_prime"] > 0.85 > verdict.quality.loc["area", "z_prime"] > 0.4
    assert len(verdict.quality.columns) == (3 if plates == 1 else 6)
    for curve in verdict.curves.values():
        assert curve.low < curve.ec50 < curve.high and 10 < curve.ec50 < 22
    assert "drug changes the images with its dose (p < 0.001;" in verdict.text()
    assert "EC50 of the score: 1" in verdict.text()


@pytest.mark.slow
@pytest.mark.parametrize("cells", [1, 12])
def test_like_controls_get_no_z_prime_however_many_features_there_are(cells):
    verdict, _ = judged(experiment(cells=cells), strength=0, width=300)
    assert verdict.quality.loc["score", "z_prime"] < 0 and "The controls overlap" in verdict.text()
    assert verdict.differ is False and "the data fix none" in verdict.text()


def test_z_prime_follows_its_definition():
    replicates = experiment(cells=1)
    values = np.zeros(len(replicates.table))
    values[replicates.groups == "negative"] = [1, 2, 3, 2]
    values[replicates.groups == "positive"] = [20, 24, 22, 22]
    found = z_primes(replicates, pd.DataFrame({"score": values, "area": -values}))
    assert_allclose(found["z_prime"], 1 - 3 * 3 * np.sqrt(2 / 3) / 20)


def test_a_plate_s_offset_is_no_difference_where_groups_are_spread_unevenly():
    wells = [f"{row}{column:02}" for row in "AB" for column in range(1, 7)]
    files = [f"plate{plate}/{well}_s1.tif" for plate in (1, 2) for well in wells]
    table = {"file": files, "drug": list("aaaaaaaaaabb" + "aabbbbbbbbbb")}
    replicates = find_replicates(named(files), table, "drug")
    values = np.random.default_rng(0).normal(size=(24, 3)) + 50 * replicates.plates[:, None]
    assert judge(replicates, Profiles(pd.DataFrame({"area": values[:, 0]}), values))[0].differ is False


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("high", {}, "line 2: dose is 'high'"),
        ("", {}, "gives no dose for plate0/A02_s1.tif"),
        ("-9", {}, "the dose '-9'; give doses, not their logarithms"),
        ("1 mg", {}, "the dose '1 mg' in another unit"),
        (
            1,
            {"control": "role=untreated"},
            r"role=untreated\) matches no well; the role is negative, positive",
        ),
        (1, {"positive": "staurosporine"}, r"--positive staurosporine\) is no group"),
        (1, {"positive": "kind=positive"}, "no column 'kind'"),
        (1, {"positive": "DMSO"}, "name some of the same wells"),
        (1, {"positive": "well=A08"}, "needs more than one well"),
        (1, {"control": None}, "needs the negative control too"),
        (1, {"control": None, "positive": None, "plates": 2}, "several plates needs their controls"),
        (1, {"dose": "amount"}, "no column 'amount'"),
    ],
)
def test_mistakes_are_named(cell, options, message):
    table = plate_map()
    table.loc[1, "dose"] = cell
    with pytest.raises(InputError, match=message):
        experiment(cells=1, table=table, **options)


def test_controls_and_doses_as_people_write_them():
    table = plate_map()
    table["dose"] = table["dose"].map(lambda dose: dose and ("0,1 uM" if dose == 100 else f"{dose:g} nM"))
    found = experiment(cells=1, table=table, by="drug,dose", control="dose=0", positive="positive")
    assert (found.levels, found.control, found.positive) == (["best", "DMSO", "drug"], "DMSO", "best")
    drug = found.table[found.groups == "drug"]
    assert drug["dose"].unique().tolist() == [1, 3, 10, 30, 100, 300] and set(drug["dose_unit"]) == {"nM"}
    groups = experiment(cells=1, by=["drug", "dose"], dose=None, control="DMSO", positive=None)
    assert (
        groups.levels[:4] == ["best", "DMSO / 0", "drug / 1.0", "drug / 3.0"] and groups.control == "DMSO / 0"
    )


def test_a_curve_is_the_least_squares_fit():
    values = hill(DOSES, start=40, end=10) + np.random.default_rng(0).normal(0, 1, len(DOSES))
    expected = curve_fit(hill, DOSES, values, [15, 1.4, 40, 10], bounds=(0.01, 100))[0]
    curve = fit_curve(DOSES, values)
    assert_allclose([curve.ec50, curve.hill, curve.start, curve.end], expected, rtol=0.02)
    assert fit_curve(DOSES * 1e-9, values * 1e6).ec50 == pytest.approx(curve.ec50 * 1e-9)
    assert fit_curve(DOSES, hill(DOSES)).ec50 == pytest.approx(15, rel=0.02)


@pytest.mark.parametrize(
    ("doses", "ec50", "end", "note"),
    [
        (DOSES, 15, 0, "no clear change"),
        (DOSES, 1_000, 10, "does not level off"),
        (DOSES, 0.05, 1, "the lowest dose already"),
        (DOSES[:12], 2, 1, "too few doses"),
    ],
)
def test_data_that_fix_no_ec50_give_none(doses, ec50, end, note):
    curve = fit_curve(
        doses, hill(doses, ec50, end=end) + np.random.default_rng(0).normal(0, 0.05, len(doses))
    )
    assert note in curve.note and np.isnan([curve.ec50, curve.low, curve.high]).all()


@pytest.mark.slow
def test_intervals_hold_the_true_ec50_of_a_share():
    rng = np.random.default_rng(0)
    curves = [fit_curve(DOSES, rng.binomial(60, hill(DOSES, start=0.03, end=0.95)) / 60) for _ in range(150)]
    assert 0.9 <= np.mean([curve.low <= 15 <= curve.high for curve in curves]) <= 0.99


def test_the_score_sees_the_ratios_and_a_later_plate_must_have_them():
    replicates = experiment()
    rng = np.random.default_rng(0)
    is_positive = replicates.is_positive[replicates.of_image]
    features = rng.normal(size=(len(is_positive), 5)).astype(np.float32)
    ratios = (rng.normal(size=len(features)) + 8 * is_positive)[:, None].astype(np.float32)
    means = replicates.mean(pd.DataFrame(features)).to_numpy()
    _, scorer, scores, _ = score_images(replicates, means, features, rng, None, ratios)
    assert (len(scorer.spread), scorer.n_ratios) == (5, 1)
    assert_allclose(scores, is_positive, atol=0.05)
    assert_allclose(score_images(replicates, means, features, rng, scorer, ratios).scores, scores, atol=0.05)
    with pytest.raises(InputError, match="--nuclei"):
        score_images(replicates, means, features, rng, scorer, ratios[:, :0])

    plain = score_images(replicates, means, features, rng).scorer
    with_ratios, without = (score_images(replicates, means, features, rng, plain, r) for r in (ratios, None))
    assert_allclose(with_ratios.scores, without.scores)
