"""Comparisons between groups, from the profiles to the verdict."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analysis.plates import named
from analysis.shapes import fitted, shapes
from numpy.testing import assert_allclose

import rotrbm
from rotrbm import analysis
from rotrbm.analysis.comparing.judging import judge
from rotrbm.analysis.comparing.replicates import Profiles, find_replicates
from rotrbm.analysis.comparing.testing import find_contrasts


def simulated(sizes, shifts, control=None, cells=5, seed=0):
    """The verdict for groups a, b, c... of wells, which differ from each other more than their cells do."""
    rng = np.random.default_rng(seed)
    wells = np.repeat(np.arange(sum(sizes)), cells)
    groups = np.repeat(np.arange(len(sizes)), sizes)[wells]
    values = rng.normal(size=(sum(sizes), 6))[wells] + rng.normal(0, 0.3, (len(wells), 6))
    values[:, :3] += np.array(shifts)[groups, None]
    ids = np.array([f"{k}.png" for k in range(len(wells))])
    table = {"id": ids, "well": [f"w{well}" for well in wells], "group": np.array(list("abcd"))[groups]}
    measured = pd.DataFrame({"area": 100 + values[:, 0], "solidity": np.where(wells, values[:, 5], np.nan)})
    replicates = find_replicates(named(ids), table, "group", "well", control)
    return replace(judge(replicates, profiled(replicates, measured, values))[0], units={"area": "µm²"})


def profiled(replicates, measured, features):
    return Profiles(replicates.mean(measured), replicates.mean(pd.DataFrame(features)).to_numpy(float))


def test_a_difference_is_found_in_the_measure_that_has_it():
    verdict = simulated([4, 4], [0, 20])
    assert verdict.differ and [one.measure for one in verdict.contrasts[0].found] == ["area"]
    assert verdict.text().splitlines() == [
        "b differs from a (p = 0.029; 4 against 4 wells).",
        "  area: 120 µm² against 99.8 µm² (+20%, p = 0.029)",
    ]


@pytest.mark.slow
def test_many_cells_do_not_make_like_groups_differ():
    found = [simulated([5, 5], [0, 0], cells=40, seed=seed) for seed in range(20)]
    assert sum(one.differ for one in found) <= 3
    assert "does not show them to be alike" in next(one for one in found if not one.differ).text()


@pytest.mark.slow
def test_wells_of_few_cells_do_not_differ_from_wells_of_many():
    rng = np.random.default_rng(0)
    wells = np.repeat(np.arange(14), [43] * 10 + [5] * 4)
    ids = [f"{k}.png" for k in range(len(wells))]
    replicates = find_replicates(named(ids), {"id": ids, "well": wells, "toxic": wells >= 10}, "toxic")
    pools = rng.normal(size=(20, len(wells), 20))
    plates = [profiled(replicates, pd.DataFrame(cells[:, :5]).add_prefix("m"), cells) for cells in pools]
    assert sum(judge(replicates, profiles)[0].differ for profiles in plates) <= 2


def test_three_wells_each_are_too_few_however_large_the_difference():
    verdict = simulated([3, 3], [0, 100], cells=100)
    assert verdict.differ is None and verdict.contrasts[0].features.p == pytest.approx(0.1)
    assert "too few wells to tell" in verdict.text() and "at least 4 in each" in verdict.text()


def test_several_groups_meet_the_control_or_the_rest():
    verdict = simulated([5, 5, 5], [0, 0, 20], control="a")
    assert [(one.group, one.reference, one.features.found) for one in verdict.contrasts] == [
        ("b", "a", False),
        ("c", "a", True),
    ]
    assert verdict.contrasts[1].features[2:4] == pytest.approx((2 / 252, 4 / 252))
    assert verdict.overall.found and verdict.text().startswith("The groups differ")
    contrasts = simulated([5, 5, 5], [0, 0, 20]).contrasts
    assert [(one.group, *map(len, one.sides)) for one in contrasts] == [
        ("a", 5, 10),
        ("b", 5, 10),
        ("c", 5, 10),
    ]


def test_triplicates_can_show_that_some_group_differs_but_not_which():
    text = simulated([3, 3, 3], [0, 20, 40], control="a").text()
    assert (
        text.startswith("The groups differ (all groups at once: p = 0.004)") and "at least 5 in each" in text
    )


@pytest.mark.parametrize(
    ("sizes", "differ"), [([1, 4], None), ([4, 1], None), ([4, 4, 1], True), ([1, 1, 4], None)]
)
def test_a_group_of_one_is_not_tested(sizes, differ):
    with pytest.warns(rotrbm.io.ReadingWarning, match="more than one well"):
        verdict = simulated(sizes, [0, 20, 40])
    assert verdict.differ is differ and "allow no test" in verdict.text()
    assert np.isnan(verdict.contrasts[-1].features.p)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["encoder", "iri"])
def test_profiles_are_the_means_of_each_well(name):
    data, wells = shapes(), np.arange(32) // 4
    table = {"id": data.ids[:32], "well": wells, "kind": data.labels[:32]}
    with pytest.warns(rotrbm.io.ReadingWarning, match="no row for them: hook/32.png"):
        result = analysis.compare(
            fitted(name), data, table, "kind", unit="well", control="Fork", n_clusters=3
        )
    profiles, features = result.profiles, fitted(name).transform(data.images[:32]).reshape(8, 4, -1)
    assert profiles["Metadata_well"].tolist() == list("01234567")
    assert_allclose(profiles["Cells_f1"], features[..., 1].mean(axis=1), atol=1e-5)
    areas = analysis.measure(data)["area"].to_numpy()
    assert_allclose(profiles["Cells_area"], areas[:32].reshape(8, 4).mean(axis=1))
    clusters = result.images["cluster"].to_numpy()
    shares = (clusters[:32] == clusters[0]).reshape(8, 4).mean(axis=1)
    assert_allclose(profiles[f"Cells_cluster_{result.images['cluster'][0]}"], shares)
    assert result.differ and set(result.differences["group"]) == {"ell"}
    (own, _), (other, _) = result.details.examples["ell"]
    assert (sorted(wells[own[:4]]), sorted(wells[other[:4]])) == ([0, 1, 2, 3], [4, 5, 6, 7])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rotrbm.io.ReadingWarning")
def test_the_cell_lines_differ_and_halves_of_one_do_not(real_data, tmp_path):
    for path in sorted((real_data("nuclei") / "images").iterdir())[:14]:  # all of one line, and four more
        for kind in ("images", "masks"):
            (tmp_path / kind).mkdir(exist_ok=True)
            shutil.copy(real_data("nuclei") / kind / path.name, tmp_path / kind)
    nuclei = rotrbm.read_images(tmp_path / "images", 32, masks=tmp_path / "masks")
    model = rotrbm.RotationInvariantRBM(16, n_iter=2, random_state=0).fit(nuclei)
    measured, features = analysis.measure(nuclei), model.transform(nuclei)
    clusters, fields = (
        np.digitize(features[:, 0], np.quantile(features[:, 0], [0.3, 0.6])),
        np.unique(measured["field"]),
    )

    def profiles(names, groups):
        replicates = find_replicates(nuclei, {"image": names, "group": groups}, "group", None)
        measures = pd.DataFrame(measured)[["area", "solidity", "mean_0"]].join(pd.get_dummies(clusters, "c"))
        return replicates, profiled(replicates, measures, features)

    replicates, both = profiles(fields, [name.partition("_")[0] for name in fields])
    (lines,) = find_contrasts(replicates, both, both, 0)
    assert lines.features.found and "area" in [one.measure for one in lines.found]
    (replicates, line), rng, halves = profiles(fields[:10], [0, 1] * 5), np.random.default_rng(0), []
    for _ in range(60):
        split = replace(replicates, table=replicates.table.assign(group=rng.permutation(replicates.groups)))
        halves += find_contrasts(split, line, line, 0)
    assert np.mean([one.p < 0.05 for one in halves]) <= 0.1
