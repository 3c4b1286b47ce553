"""The layer on its own."""

import numpy as np
import pytest
from samples import blobs

import rotrbm
from rotrbm import InputError

torch = pytest.importorskip("torch")
from rotrbm.nn import RotationInvariantLinear  # noqa: E402

every_mode = pytest.mark.parametrize("orientation", ["max", "logsumexp", "infer"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.slow
@every_mode
@pytest.mark.parametrize("S", [4, 8])
def test_gradcheck(orientation, S):
    layer = RotationInvariantLinear(2, 4, 3, n_rotations=S, orientation=orientation, dtype=torch.float64)

    def forward(maps, weight, bias):
        return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, maps)

    maps = torch.rand(2, 2, 4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(forward, (maps, layer.weight, layer.bias))


@every_mode
@pytest.mark.parametrize(
    ("S", "size", "reflections"), [(4, 6, False), (4, 7, True), (12, 7, False), (8, 6, True)]
)
def test_quarter_turns_never_matter_and_mirrors_only_without_reflections(orientation, S, size, reflections):
    layer = RotationInvariantLinear(
        3, size, 5, n_rotations=S, reflections=reflections, orientation=orientation
    )
    maps = torch.randn(8, 3, size, size)
    for k in (1, 2, 3):
        torch.testing.assert_close(layer(maps.rot90(k, (2, 3))), layer(maps))
    assert torch.allclose(layer(maps.flip(3)), layer(maps), atol=1e-5) == reflections


def test_max_pools_a_linear_layer_over_turned_copies():
    layer, maps = RotationInvariantLinear(2, 5, 4), torch.randn(3, 2, 5, 5)
    turned = torch.stack([maps.rot90(k, (2, 3)).flatten(1) for k in range(4)])
    torch.testing.assert_close(layer(maps), (turned @ layer.weight.T + layer.bias).amax(0))


def test_a_state_dict_carries_all_of_a_fitted_model():
    images = 50 * blobs(30, 6, 2) - 7
    model = rotrbm.RotationInvariantRBM(5, n_rotations=8, n_iter=9, visible="gaussian", random_state=0).fit(
        images
    )
    fresh = RotationInvariantLinear(2, 6, 5, n_rotations=8, orientation="infer", visible="gaussian")
    fresh.load_state_dict(RotationInvariantLinear.from_model(model).state_dict())
    features = fresh(torch.tensor(images).movedim(3, 1)).sigmoid()
    np.testing.assert_allclose(features.detach(), model.transform(images), atol=1e-5)
    assert RotationInvariantLinear.from_model(model, orientation="max").orientation == "max"


def test_everything_follows_to():
    layer = RotationInvariantLinear(1, 6, 5, n_rotations=8, orientation="infer").to("meta", torch.float64)
    assert {tensor.device.type for tensor in (*layer.parameters(), *layer.buffers())} == {"meta"}
    assert layer(torch.empty(2, 1, 6, 6, dtype=torch.float64, device="meta")).dtype == torch.float64


def test_refusals():
    with pytest.raises(InputError, match=r"channels-first.*\(n, 3, 6, 6\)"):
        RotationInvariantLinear(3, 6, 2)(torch.rand(1, 6, 6, 3))
    with pytest.raises(InputError, match="orientation must be one of"):
        RotationInvariantLinear(3, 6, 2, orientation="best")
    for cls in (rotrbm.RBM, rotrbm.ExplicitRotationRBM):
        with pytest.raises(InputError, match="to_module"):
            RotationInvariantLinear.from_model(cls(2, n_iter=1).fit(blobs(10)))
