"""Drift in a folder and in its parts, and what that does to confidence and counts."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import flowers

import rotrbm
from rotrbm import analysis
from rotrbm.cli import main
from rotrbm.io import write_image

WIDTH = 40


def clouds(n, seed):
    codes = np.arange(n) % 3
    return (3 * np.eye(WIDTH)[codes] + np.random.default_rng(seed).normal(0, 0.3, (n, WIDTH))), codes


@pytest.fixture(scope="module")
def classifier():
    return rotrbm.InvariantClassifier("precomputed", random_state=0).fit(*clouds(300, 0))


def with_strangers(share, length):
    """200 rows, of which the first ``share`` have moved by ``length``, each in its own direction."""
    features = clouds(200, 1)[0]
    moves = np.random.default_rng(2).normal(size=(int(200 * share), WIDTH))
    features[: len(moves)] += length * moves / np.linalg.norm(moves, axis=1, keepdims=True)
    return features


@pytest.mark.parametrize(
    ("share", "length", "is_lowered", "is_counted"),
    [(0, 0, False, True), (0.1, 12, False, True), (0.12, 2.7, True, True), (0.5, 12, True, False)],
    ids=["ordinary", "some junk", "new kinds", "half strangers"],
)
def test_the_rest_of_a_folder_is_trusted_less_when_much_of_it_is_unfamiliar(
    classifier, share, length, is_lowered, is_counted
):
    features = with_strangers(share, length)
    table = analysis.classify(classifier, features)
    assert_array_equal(table["predicted"], classifier.predict(features))
    assert table.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-3)
    rest = table[100:]
    alone = classifier.predict_proba(features[100:]).max(axis=1).mean()
    assert (
        rest["confidence"].mean() < 0.85 * alone if is_lowered else rest["confidence"].mean() > alone - 0.001
    )
    assert rest["unfamiliar"].mean() < 0.05 if is_counted else rest["unfamiliar"].all()


def test_the_table_depends_on_neither_the_order_nor_the_size_of_the_chunks(classifier, monkeypatch):
    features = with_strangers(0.25, 12)
    whole = analysis.classify(classifier, features).drop(columns="id")
    monkeypatch.setattr(rotrbm.ImageSet, "chunk_size", 7)
    backwards = analysis.classify(classifier, features[::-1])[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(backwards.drop(columns="id"), whole, atol=1.1e-3)


@pytest.mark.slow
def test_predict_names_the_well_that_is_dim_and_counts_nothing_in_the_well_of_strangers(tmp_path, capsys):
    def small(n, seed):
        images, petals = flowers(n, seed, shift=0, sizes=(12, 15))
        return 0.8 * images[:, ::2, ::2], petals

    model = rotrbm.InvariantClassifier(random_state=0)
    model.fit(rotrbm.read_images(np.rint(255 * small(80, 0)[0]).astype(np.uint8)), small(80, 0)[1])
    model.save(tmp_path / "c.rotrbm")
    wells = {well: small(20, seed)[0] for seed, well in enumerate(["A01", "A02", "B01", "B02", "B03"], 1)}
    wells["A02"] /= 2
    wells["B03"][:12] = np.random.default_rng(0).random((12, 24, 24))
    for well, images in wells.items():
        for site, image in enumerate(images):
            write_image(tmp_path / f"plate/{well}_s{site}.png", np.rint(255 * image).astype(np.uint8))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["predict", str(tmp_path / "c.rotrbm"), str(tmp_path / "plate"), "-o", str(tmp_path / "p.csv")])
    said = capsys.readouterr().err
    factor = re.search(r"The brightness of A02 \(× ([\d.]+)\)", said)[1]
    assert float(factor) == pytest.approx(0.5, abs=0.05) and "A01" not in said
    table = pd.read_csv(tmp_path / "p.csv")
    unfamiliar = table["unfamiliar"].groupby(table["id"].str[:3]).mean()
    assert unfamiliar["B03"] == 1 and unfamiliar[["A01", "B01", "B02"]].max() <= 0.1
