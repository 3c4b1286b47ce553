"""Likelihoods and samplers against distributions that are small enough to write out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, quarter_turn
from scipy.special import logsumexp
from scipy.stats import chisquare

import rotrbm
from rotrbm import InputError, RotationInvariantRBM, TransformationInvariantRBM
from rotrbm.geometry import pad_to_square
from rotrbm.rbm.generative import tempered_step


def fits(frequencies, probabilities, n):
    """Whether a χ² test accepts, with the rare states counted as one."""
    rare = probabilities * n < 5
    observed, expected = (np.append(p[~rare], p[rare].sum()) * n + 1e-9 for p in (frequencies, probabilities))
    return chisquare(observed, expected * observed.sum() / expected.sum()).pvalue > 1e-3


@pytest.mark.parametrize(("side", "hidden"), [(3, 3), (2, 6)], ids=["over hidden", "over visible"])
def test_the_exact_likelihood(every_tiny, side, hidden, device):
    tiny = every_tiny(side=side, hidden=hidden, device=device)
    result = tiny.model.log_likelihood(tiny.states)
    assert (result.exact, result.error) == (True, 0)
    assert_allclose(result.values, np.log(tiny.probabilities()), atol=1e-4)
    masses = [tiny.log_mass(tiny.states, s) for s in range(tiny.n_orientations)]
    assert_allclose(
        tiny.model.free_energy(tiny.states), np.log(len(masses)) - logsumexp(masses, axis=0), atol=1e-4
    )
    if len(masses) > 1:
        assert_allclose(tiny.model.free_energy(tiny.states, angles=90), -masses[1], atol=1e-4)


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (rotrbm.ExplicitRotationRBM, {"learn_variance": True}),
        (TransformationInvariantRBM, {"n_rotations": 3}),
        (rotrbm.RBM, {}),
    ],
)
def test_a_gaussian_density_integrates_to_one_in_the_images_own_units(cls, settings):
    images = np.random.default_rng(0).normal([3, -20], [0.5, 40], (50, 1, 1, 2))
    model = cls(3, n_iter=10, visible="gaussian", random_state=0, **settings).fit(images)
    axes = np.linspace(-3, 9, 60), np.linspace(-500, 500, 60)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 1, 1, 2)
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    assert np.exp(model.log_likelihood(grid).values).sum() * cell == pytest.approx(1, abs=1e-3)


def test_pooled_units_stay_a_distribution_under_interpolation(tiny):
    pooled = tiny(TransformationInvariantRBM, side=3, hidden=2, n_rotations=8)
    assert np.exp(pooled.model.log_likelihood(pooled.states).values).sum() == pytest.approx(1, abs=1e-4)


def test_a_non_square_image_is_scored_as_its_padded_square():
    images = blobs(10, 6)[:, :3]
    padded = pad_to_square(images[..., None])
    scores = [
        RotationInvariantRBM(3, n_iter=2, random_state=0).fit(X).log_likelihood(X).values
        for X in (images, padded)
    ]
    assert_array_equal(*scores)


@pytest.mark.slow
@pytest.mark.parametrize(("visible", "spread"), [("bernoulli", 1.0), ("gaussian", 0.3)])
def test_ais_agrees_with_enumeration_within_its_error_bar(every_tiny, visible, spread):
    model, X = every_tiny(side=4, hidden=4, spread=spread, visible=visible).model, blobs(5, 4)
    estimate = model.log_likelihood(X, method="ais", n_steps=100)
    assert not estimate.exact
    assert abs(estimate.mean - model.log_likelihood(X).mean) < 3 * estimate.error < 0.4


@pytest.mark.slow
def test_the_error_bar_is_the_spread_of_the_estimates(tiny, device):
    model, X = tiny(RotationInvariantRBM, side=4, hidden=8, device=device).model, blobs(2, 4)
    exact = model.log_likelihood(X).mean
    estimates = [model.log_likelihood(X, method="ais", n_steps=15, random_state=seed) for seed in range(25)]
    assert 0.6 < np.sqrt(np.mean([((each.mean - exact) / each.error) ** 2 for each in estimates])) < 1.6


@pytest.mark.slow
def test_samples_have_the_exact_frequencies(every_tiny, device):
    tiny = every_tiny(device=device)
    assert fits(tiny.frequencies(tiny.model.sample(3000, n_steps=24)), tiny.probabilities(), 3000)
    if tiny.n_orientations > 1:
        turned = tiny.frequencies(tiny.model.sample(3000, 90, n_steps=24))
        assert fits(turned, tiny.probabilities(1), 3000)
        assert not fits(turned, tiny.probabilities(3), 3000)


def test_mirrored_orientations_are_drawn_too(tiny):
    both = tiny(RotationInvariantRBM, side=3, reflections=True)
    exact = np.exp(both.model.log_likelihood(both.states).values)
    assert fits(both.frequencies(both.model.sample(6000, n_steps=24)), exact, 6000)


@pytest.mark.slow
def test_gaussian_samples_have_the_densitys_moments(tiny):
    model = tiny(TransformationInvariantRBM, side=1, visible="gaussian").model
    grid = np.linspace(-30, 30, 601)
    weights, drawn = (
        np.exp(model.log_likelihood(grid[:, None, None]).values) / 10,
        model.sample(4000, n_steps=40),
    )
    mean = weights @ grid
    assert_allclose([drawn.mean(), drawn.std()], [mean, np.sqrt(weights @ (grid - mean) ** 2)], atol=0.15)


@pytest.mark.slow
def test_tempered_chains_have_the_exact_frequencies(every_tiny, device):
    tiny = every_tiny(device=device)
    machine, s = tiny.model._layer().machine, tiny.model._layer().variant.elements[-1]
    ladders, noise = machine.backend.zeros(2000, 3, 4), machine.backend.noise(0)
    for _ in range(15):
        tempered_step(machine, ladders, machine.repeated(s, 2000), noise)
    coldest = machine.backend.xp.asarray(ladders[:, 0], copy=True)
    images = machine.backend.to_numpy(machine.oriented(coldest, machine.repeated(s, 2000)))
    assert fits(tiny.frequencies(images), tiny.probabilities(s or 0), 2000)


def test_tempering_crosses_between_modes_where_gibbs_sampling_does_not(tiny):
    model = tiny(rotrbm.RBM, hidden=2).model  # all on and all off are equally likely, and nothing else is
    model.components_[:], model.intercept_hidden_[:], model.intercept_visible_[:] = 8, -16, -8

    def share_on(rungs):
        machine = model._layer().machine
        ladders, noise = machine.backend.zeros(300, rungs, 4), machine.backend.noise(0)
        for _ in range(80):
            tempered_step(machine, ladders, None, noise)
        return ladders[:, 0].mean()

    assert (share_on(1), share_on(6)) == pytest.approx((0, 0.5), abs=0.08)


@pytest.mark.parametrize("S", [4, 8])
def test_a_seed_repeats_a_sample_and_an_angle_turns_it(S):
    model = RotationInvariantRBM(5, n_rotations=S, n_iter=3, random_state=0).fit(blobs(20, 8, 2))
    first, second = (model.sample(3, angle, n_steps=4, mean=True, random_state=1) for angle in (20, 110))
    assert first.shape == (3, 8, 8, 2)
    assert_allclose(second, quarter_turn(first), atol=1e-6)
    assert not np.array_equal(model.sample(3, n_steps=2), model.sample(3, n_steps=2))


@pytest.mark.parametrize("shape", [(11,), (5, 8), (6, 4, 3)])
def test_samples_have_the_training_shape(shape):
    model = rotrbm.RBM(3, n_iter=1).fit(np.random.default_rng(0).random((9, *shape)))
    assert model.sample(2, n_steps=2).shape == (2, *shape)


def test_refusals():
    X = blobs(10)
    for cls in (rotrbm.RBM, rotrbm.AugmentedRBM, TransformationInvariantRBM):
        with pytest.raises(InputError, match=f"{cls.__name__} gives an image no single orientation"):
            cls(2, n_iter=0).fit(X).sample(1, 90)
    model = RotationInvariantRBM(40, n_iter=0).fit(X)
    with pytest.raises(InputError, match=r'2\^40 terms.*method="ais"'):
        model.log_likelihood(X, method="exact")
    with pytest.raises(InputError, match="one per image"):
        model.sample(3, [0, 90])


def test_chains_that_disagree_anneal_more_slowly_or_are_refused(tiny):
    model, X = tiny(rotrbm.RBM, side=6, hidden=12).model, blobs(2, 6)
    exact = model.log_likelihood(X).mean
    for seed in range(5):
        estimate = model.log_likelihood(X, method="ais", n_steps=5, random_state=seed)
        assert estimate.error <= 0.5
        assert estimate.mean == pytest.approx(exact, abs=1.5)
    with pytest.raises(InputError, match="still disagree after 16 temperatures"):
        tiny(rotrbm.RBM, side=12, hidden=40, spread=3).model.log_likelihood(blobs(2, 12), n_steps=1)
