"""The axioms of the rotation-sharing convolution, and the NumPy layers that must equal it."""

import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from rotrbm import InputError, kernels  # noqa: E402
from rotrbm.convnet import FixedLayers  # noqa: E402
from rotrbm.convnet.trainable import TrainableLayers  # noqa: E402
from rotrbm.nn import (  # noqa: E402
    OrientationPool2d,
    RotationEquivariantBatchNorm2d,
    RotationEquivariantConv2d,
)
from rotrbm.objects.nuclei.unet import unet  # noqa: E402


def act(element, maps):
    """Mirror left to right for the elements from 4, then turn."""
    return (maps.flip(3) if element >= 4 else maps).rot90(element % 4, (2, 3))


def product(g, h):
    turns = g % 4 + (-h if g >= 4 else h)
    return turns % 4 + 4 * ((g >= 4) != (h >= 4))


def act_on_features(element, maps, size):
    """The regular representation: each map moves, and goes from the orientation h to gh."""
    moved = act(element, maps).unflatten(1, (-1, size))
    result = torch.empty_like(moved)
    result[:, :, [product(element, h) for h in range(size)]] = moved
    return result.flatten(1, 2)


def randomised(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    return module.double()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("reflections", [False, True])
@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 1), (5, 1), (2, 2), (4, 2), (3, 3)])
def test_both_kinds_of_layer_commute_with_every_element(reflections, kernel, stride):
    size = 8 if reflections else 4
    settings = {"stride": stride, "reflections": reflections}
    first = randomised(RotationEquivariantConv2d(2, 3, kernel, lifting=True, **settings))
    later = randomised(RotationEquivariantConv2d(2, 3, kernel, **settings))
    picture = torch.randn(2, 2, 6, 12).double()
    maps = torch.randn(2, 2 * size, 6, 12).double()
    assert later(maps).shape == (2, 3 * size, 6 // stride, 12 // stride)
    assert later.weight.numel() == 3 * 2 * size * kernel**2  # one orientation's worth
    for g in range(size):
        torch.testing.assert_close(first(act(g, picture)), act_on_features(g, first(picture), size))
        torch.testing.assert_close(
            later(act_on_features(g, maps, size)), act_on_features(g, later(maps), size)
        )


@pytest.mark.parametrize("reflections", [False, True])
@pytest.mark.parametrize("reduction", ["max", "mean"])
def test_a_trained_network_is_invariant_and_sees_handedness_unless_told_not_to(reflections, reduction):
    network = nn.Sequential(
        RotationEquivariantConv2d(1, 3, 4, stride=2, lifting=True, reflections=reflections),
        RotationEquivariantBatchNorm2d(3, reflections=reflections),
        nn.ReLU(),
        nn.MaxPool2d(2),
        RotationEquivariantConv2d(3, 2, 3, reflections=reflections),
        OrientationPool2d(reduction, reflections=reflections),
        nn.AdaptiveAvgPool2d(1),
    ).double()
    pictures = torch.randn(4, 1, 16, 16).double().cumsum(2)  # with a direction of their own
    optimiser = torch.optim.SGD(network.parameters(), 0.05)
    for _ in range(3):
        network(pictures).square().mean().backward()
        optimiser.step()
    for training, g in itertools.product([True, False], range(1, 8)):
        network.train(training)
        assert torch.allclose(network(act(g, pictures)), network(pictures)) == (reflections or g < 4)


def test_the_gradient_is_the_sum_of_the_orientations_gradients_turned_back():
    """Eq. 13."""
    layer = randomised(RotationEquivariantConv2d(1, 1, 3, lifting=True))
    picture = torch.randn(1, 1, 5, 5).double()
    layer(picture).square().sum().backward()
    total = 0
    for turn in range(4):
        own = act(turn, layer.weight.detach()[:, :, 0]).requires_grad_()
        nn.functional.conv2d(picture, own, layer.bias.detach(), padding=1).square().sum().backward()
        total += own.grad.rot90(-turn, (2, 3))
    torch.testing.assert_close(layer.weight.grad[:, :, 0], total)


def test_a_grid_that_a_turn_would_shift_is_refused():
    with pytest.raises(InputError, match="both odd or both even"):
        RotationEquivariantConv2d(1, 1, 3, stride=2)
    with pytest.raises(InputError, match="multiples of the stride"):
        RotationEquivariantConv2d(1, 1, 4, stride=2, lifting=True)(torch.zeros(1, 1, 7, 8))


def test_the_finders_network_is_the_same_in_torch_in_numpy_and_compiled_and_turns_with_its_input():
    planes = torch.randn(2, 4, 32, 48)
    trainable = TrainableLayers()
    unet(planes, trainable)
    for layer in trainable.convolutions.values():
        nn.init.normal_(layer.bias)
    expected = unet(planes, trainable).detach().numpy()
    layers = FixedLayers(trainable.weights())
    close = {"atol": 1e-4 * expected.std(), "rtol": 0}
    np.testing.assert_allclose(unet(planes.numpy(), layers), expected, **close)
    with kernels.array_path():
        turned = unet(act(1, planes).numpy(), layers)
    np.testing.assert_allclose(turned, np.rot90(expected, 1, (2, 3)), **close)
