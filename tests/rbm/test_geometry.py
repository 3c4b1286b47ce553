import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, quarter_turn
from scipy import ndimage

from rotrbm.backend import Backend, get_backend
from rotrbm.geometry import Group, gradient_histogram, pad_to_square, pixel_action, turn, undo_padding

GROUPS = [Group(S, mirror) for S in (1, 2, 3, 4, 6, 9, 16) for mirror in (False, True)]


@pytest.mark.parametrize("group", GROUPS, ids=str)
def test_a_view_is_the_image_turned_back(group):
    image = blobs(1, 11)[0]
    action = pixel_action(group, (11, 11, 1), Backend())
    for view, angle, mirrored in zip(
        action.views(image.reshape(1, -1))[0], group.angles, group.mirrored, strict=True
    ):
        order = 0 if group.exact else 2
        expected = ndimage.rotate(image, -angle, reshape=False, order=order, prefilter=False, mode="nearest")
        assert_allclose(
            view, (expected[:, ::-1] if mirrored else expected).ravel()[action.plan.support], atol=1e-5
        )


@pytest.mark.parametrize("group", GROUPS, ids=str)
def test_the_adjoint_is_the_adjoint(group, device):
    backend, rng = get_backend(device), np.random.default_rng(0)
    action = pixel_action(group, (8, 8, 2), backend)
    x, y = (
        backend.asarray(rng.random((3, 128))),
        backend.asarray(rng.random((3, len(group), action.n_visible))),
    )
    assert float((action.views(x) * y).sum()) == pytest.approx(float((x * action.adjoint(y)).sum()), rel=1e-5)
    s = backend.indices(rng.integers(len(group), size=3))
    assert_array_equal(*map(backend.to_numpy, (action.view(x, s), action.views(x)[[0, 1, 2], s])))
    forward, backward = (action.view(x, s) * y[:, 0]).sum(), (x * action.place(y[:, 0], s)).sum()
    assert float(forward) == pytest.approx(float(backward), rel=1e-5)


def test_turning_is_counter_clockwise_and_exact_for_quarter_turns():
    images = blobs(2, 21, 1)
    assert_array_equal(turn(images, [90, -90]), [np.rot90(images[0]), np.rot90(images[1], -1)])
    expected = ndimage.rotate(images, 130, axes=(1, 2), reshape=False)
    assert_allclose(turn(images, 130)[:, 6:15, 6:15], expected[:, 6:15, 6:15], atol=0.02)


@pytest.mark.parametrize("shape", [(5, 8), (6, 8), (9, 4)])
def test_padding_commutes_with_quarter_turns(shape):
    images = np.random.default_rng(0).random((2, *shape, 1))
    assert_allclose(pad_to_square(quarter_turn(images)), quarter_turn(pad_to_square(images)))
    assert undo_padding(pad_to_square(images), *shape).shape == images.shape


def test_the_dominant_gradient_of_a_ramp_points_uphill():
    ramp = np.tile(np.linspace(0, 1, 12), (12, 1))[None, :, :, None]
    ramps = np.concatenate([quarter_turn(ramp, k) for k in range(4)])
    assert_array_equal(gradient_histogram(ramps, Group(8)).argmax(axis=1), [0, 2, 4, 6])
