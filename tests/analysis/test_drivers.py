"""When `evaluate` says that one measurement drives the classes."""

import numpy as np
import pandas as pd
import pytest

from rotrbm import analysis

pytestmark = pytest.mark.filterwarnings("error")


def verdict(n, in_area, elsewhere, seed=0, groups=None):
    """The verdict on two classes that lie so many deviations apart in area, and in 50 other features."""
    rng, labels = np.random.default_rng(seed), np.arange(n) % 2
    area = rng.normal(in_area * labels)
    others = rng.normal(elsewhere * labels[:, None] / np.sqrt(50), size=(n, 50))
    if groups is not None:  # the images of a group have one area
        area = area[groups]
    measurements = pd.DataFrame({"solidity": np.nan, "area": area, "mean_0": rng.normal(size=n)})
    measurements["unit"] = "px"
    result = analysis.evaluate(np.column_stack([2 * area, others]), labels, groups=groups)
    return analysis.describe_drivers(measurements, labels, result)[0]


@pytest.mark.slow
def test_twenty_labels_do_not_claim_what_three_hundred_refute():
    assert verdict(300, 1.7, 4).startswith("The features see more than the area")
    few = [verdict(20, 1.7, 4, seed) for seed in range(12)]
    assert not any("drives" in sentence for sentence in few)
    assert any(sentence.startswith("It takes more labels") for sentence in few)


def test_enough_labels_show_a_true_driver():
    assert verdict(100, 4, 0).startswith("The area drives the classes")


def test_many_images_of_a_few_fields_are_few_labels():
    assert "drives" not in verdict(200, 2.6, 0, groups=np.arange(200) % 10)
    assert "drives" in verdict(200, 2.6, 0)
