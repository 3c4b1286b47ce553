"""Each kernel gives what its array function gives."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, flowers

import rotrbm
from rotrbm import InvariantEncoder, kernels
from rotrbm.analysis.exploring import layout
from rotrbm.encoder import filters, orbits
from rotrbm.encoder.branches import Shape
from rotrbm.encoder.branches import patch as patches
from rotrbm.encoder.prepare import clutter, prepared
from rotrbm.estimators import columns_of
from rotrbm.geometry import Group, turn


def both(function, *arguments):
    with kernels.array_path():
        expected = function(*arguments)
    return function(*arguments), expected


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def stained():
    return 0.9 - flowers(33)[0][..., None] * np.float32([0.3, 0.8, 0.6]) + uniform(33, 48, 48, 3) / 50


def with_neighbours():
    images = flowers(40)[0]
    images[::2, 1:5, 2:7] = images[::3, -6:-2, 30:33] = 0.8
    return images


@pytest.mark.parametrize(
    ("images", "settings"),
    [
        (with_neighbours(), {}),
        (stained(), {"reflections": True}),
        (blobs(35, 37, 2), {"framing": "frame", "reflections": True}),
        (blobs(20, 11), {}),
    ],
    ids=["grey", "colour", "frames", "small"],
)
@pytest.mark.slow
def test_the_encoder(images, settings):
    encoder = InvariantEncoder(random_state=0, **settings)
    features, expected = both(encoder.fit_transform, images)
    for name, columns in columns_of(encoder).items():
        ours, theirs = (one[:, columns] / np.linalg.norm(one[:, columns]) for one in (features, expected))
        # The patches' units are trained on samples, which the least rounding changes.
        assert np.linalg.norm(ours @ ours.T - theirs @ theirs.T) < (0.05 if "patch" in name else 0.01), name
    assert_allclose(*both(encoder.transform, images), atol=2e-4)
    assert_allclose(encoder.transform(images[:1]), encoder.transform(images)[:1], atol=1e-4)


@pytest.mark.slow
def test_every_twin_is_reached_and_only_from_the_compiled_path(monkeypatch):
    reached, original = Counter(), kernels.importlib.import_module

    class Watched:
        def __init__(self, name):
            self.module = original(name)

        def __getattr__(self, name):
            reached[name] += 1
            return getattr(self.module, name)

    monkeypatch.setattr(kernels, "importlib", type("importlib", (), {"import_module": Watched}))
    images = with_neighbours()
    with kernels.array_path():
        InvariantEncoder(random_state=0).fit(images)
    assert not reached
    rotrbm.analysis.embed(InvariantEncoder(random_state=0).fit_transform(images))
    rotrbm.segment(images[1])
    declared = {
        node.name.lstrip("_")
        for path in Path(rotrbm.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.FunctionDef) and any("fused(" in ast.unparse(d) for d in node.decorator_list)
    }
    assert set(reached) == declared


@pytest.mark.parametrize("length", [1, 15, 16, 17, 1_000])
def test_powers_over_the_whole_range(length):
    values = uniform(length) * np.geomspace(1e-12, 1e12, length, dtype=np.float32)
    assert_allclose(*both(filters.signed_power, values, 0.45, 1e-3), rtol=5e-6)
    assert_allclose(*both(filters.signed_power, values, 0.7, 0.02, 5.0), rtol=5e-6)


@pytest.mark.parametrize(("side", "size"), [(5, 3), (17, 33), (70, 24)])
def test_resampling_in_and_out_of_the_frame(side, size):
    window = uniform(6, seed=1) * side + side / 2, uniform(6, seed=2) * side, (uniform(6) + 1.1) * side
    assert_allclose(*both(filters.resample, uniform(6, 2, side, side), window, size), atol=2e-5)


@pytest.mark.parametrize("order", [2, 3, 4])
@pytest.mark.parametrize("reflections", [False, True])
def test_patches(order, reflections):
    inside = np.flatnonzero(patches.radii(9) < 1)
    found = both(patches.harmonics, uniform(3, 2, 21, 21), *patches.patch_filters(21, 1.5, 9, order), inside)
    assert_allclose(*found, atol=1e-5)
    for ours, expected in zip(*both(patches.turn_upright, found[0], order, reflections, 0.1), strict=True):
        assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize(("side", "grid", "n_units"), [(21, 9, 5), (40, 19, 32), (8, 1, 17)])
def test_pooled_patches(side, grid, n_units):
    inside = np.flatnonzero(patches.radii(grid) < 1)
    fixed = *patches.patch_filters(side, 1.5, grid, 3), inside, (uniform(2, len(inside)) + 1) / len(inside)
    layer = uniform(1) + 1, uniform(6, 20), uniform(6, 1), uniform(n_units, 6, seed=1), uniform(n_units, 1)
    given = uniform(11, 2, side, side), *fixed, *layer, uniform(n_units, 1) + 2, 3, True, 0.1, 0.8, 0.5
    assert_allclose(*both(patches._pooled_gradients, *given), atol=1e-5)


@pytest.mark.parametrize(("side", "n_directions"), [(8, 4), (9, 6), (21, 12), (32, 16), (25, 36)])
def test_pooled_filters(side, n_directions):
    branch = Shape(side=side, n_directions=n_directions, ring_radii=(0.2, 0.5, 0.8))
    view = prepared.View(uniform(3, 2, side, side))
    assert_allclose(*both(branch.describe, branch.constants({}), view), atol=1e-6)


@pytest.mark.parametrize(("n", "k", "m"), [(1, 5, 3), (16, 70, 64), (37, 131, 75)])
def test_projections(n, k, m):
    assert_allclose(*both(filters.projected, uniform(n, k), uniform(k, m)), atol=2e-5)


@pytest.mark.parametrize("channels", [1, 2, 3, 5])
@pytest.mark.parametrize("n_filters", [1, 40])
def test_levels_and_channels(channels, n_filters):
    images = uniform(40, 45, 45, channels)
    levels = uniform(40, channels, seed=1), uniform(40, channels, seed=2), uniform(40, 45, 45)
    matrices = uniform(n_filters, 7, 45) / 7, uniform(n_filters, 19, 45) / 7
    planes, expected = both(prepared.levelled_and_filtered, images, *levels, *matrices)
    assert_allclose(planes, expected, atol=1e-5)
    assert_allclose(*both(filters.mixed, uniform(2, channels), planes), atol=1e-5)
    assert_allclose(*both(clutter.standing_out, planes, levels[0], uniform(channels) ** 2), atol=1e-5)
    for sign in (1, -1):
        assert_array_equal(*both(clutter._all_beyond, images, images[3, 4, 5], sign))


@pytest.mark.parametrize("group", [Group(1), Group(1, True), Group(5, True), Group(24), Group(4, True)])
def test_the_pooled_layer(group):
    arrays = orbits.view_tables(np.array([0, 0, 1, 3, 3, 3, 4, 10]), group)
    arrays |= {"weights": uniform(7, 16, seed=1), "bias": uniform(7) - 4}
    assert_allclose(*both(orbits.pooled_posterior, arrays, uniform(19, 16)), rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_stray_parts(seed):
    mass = blobs(8, 30, seed=seed) ** 2
    distance = (np.hypot(*np.indices((30, 30)) - 14.5) / 30).astype(np.float32)
    dropped, expected = both(clutter.strays, mass, mass > 0.8, distance, 1 - distance, 0.48, 3.0)
    assert_array_equal(dropped, expected)
    assert 0 < dropped.sum() < (mass > 0.8).sum()


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("side", [1, 8, 45])
def test_turning(order, side):
    images, angles = uniform(5, side, side, 2), [0, 13, 45, 200.5, -90]
    assert_allclose(*both(turn, images, angles, order), atol=1e-5)


def test_the_forces_of_the_map():
    links = layout.affinities(uniform(45, 4), 5)
    given = 5 * uniform(2, 45), links.indptr, links.indices, links.data, 32
    for first in (0, 32):
        assert_allclose(*both(layout._forces, *given, first), atol=1e-5)


def test_arrays_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        filters.separable(uniform(1, 1, 8, 8), uniform(1, 8, 9), uniform(1, 8, 8))


@pytest.mark.slow
def test_numba_waits_until_a_kernel_is_needed():
    script = """
import sys, numpy, rotrbm, rotrbm.analysis, rotrbm.cli
rotrbm.RBM(3).fit(numpy.eye(4))
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
