"""Clusters that follow the field, slide or plate."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rotrbm.analysis.exploring.batches import find_sources

N = 240
NUMBERS = np.arange(N)
RANDOM = np.random.default_rng(0).integers(0, 3, N)
FIELDS = (NUMBERS // 30).astype(str)


def found(clusters, labels=None, cutouts="masks", **columns):
    obs = pd.DataFrame(columns or {"field": FIELDS})
    sources = find_sources(Images(obs=obs, labels=labels, cutouts=cutouts), np.asarray(clusters, int))
    return sources and (sources.noun, list(sources.phrases))


class Images(SimpleNamespace):
    def __len__(self):
        return len(self.obs)


def test_clusters_that_are_fields_or_parts_of_them():
    nearly = np.where(NUMBERS % 20, NUMBERS // 30, RANDOM)
    assert found(nearly) == ("field", list(range(8)))
    halves = NUMBERS // 120
    assert found(3 * halves + RANDOM, field=halves.astype(str), cutouts="tiles") == ("slide", list(range(6)))


def test_one_odd_field_leaves_the_other_clusters_their_traits():
    assert found(np.where(FIELDS == "5", 3, RANDOM)) == ("field", [3])


def test_the_coarsest_cause_is_named():
    columns = {
        "plate": (NUMBERS // 120).astype(str),
        "well": (NUMBERS // 30 % 4).astype(str),
        "field": FIELDS,
    }
    assert found(NUMBERS // 120, **columns) == ("plate", [0, 1])
    assert found(NUMBERS // 30 % 2, **columns) == ("well", [0, 1])


def test_clusters_that_follow_classes_of_several_fields_raise_no_alarm():
    classes = NUMBERS // 120
    assert found(np.where(NUMBERS % 15, classes, 1 - classes), classes.astype(str)) is None
    assert found(3 * classes + RANDOM, classes.astype(str)) is None
    assert found(NUMBERS // 30, classes.astype(str)) == ("field", list(range(8)))
    assert found(classes, classes.astype(str), file=[f"{k // 120}/{k}.png" for k in NUMBERS]) is None


@pytest.mark.parametrize("n_fields", [2, 10, 60, N])
def test_mixed_clusters_raise_no_alarm(n_fields):
    rng = np.random.default_rng(n_fields)
    for _ in range(10):
        clusters = rng.choice(8, N, p=rng.dirichlet(np.full(8, 0.5)))
        assert found(clusters, field=(NUMBERS % n_fields).astype(str)) is None
