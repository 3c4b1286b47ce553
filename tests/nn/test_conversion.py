"""Fitted models as modules."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs, quarter_turn
from sklearn.exceptions import NotFittedError

import rotrbm
from rotrbm import InputError
from rotrbm.estimators import MODELS

torch = pytest.importorskip("torch")
from rotrbm.nn import to_module  # noqa: E402

SINGLE_LAYER = [MODELS[name] for name in MODELS if name != "encoder"]
SINGLE_LAYER.append(partial(rotrbm.RotationInvariantRBM, share_gradients=False))


def fitted(cls, images, **settings):
    model = cls(5, n_iter=4, learning_rate=0.02, random_state=0)
    return model.set_params(**{key: settings[key] for key in settings if key in model.get_params()}).fit(
        images
    )


def run(module, images):
    return module(torch.tensor(images.copy())).detach().numpy()


@pytest.mark.slow
@pytest.mark.parametrize("cls", SINGLE_LAYER)
@pytest.mark.parametrize(
    ("images", "settings"),
    [
        (blobs(30, 8), {}),
        (blobs(30, 9, 3) * [1, 9, 4], {"n_rotations": 6, "visible": "gaussian", "learn_variance": True}),
        (np.rint(255 * blobs(30, 9, 2)[:, :6]).astype(np.uint8), {"n_rotations": 8, "reflections": True}),
        (blobs(30, 8)[:, :, :6], {"n_rotations": 2, "reflections": True}),
    ],
)
def test_the_module_gives_the_models_features(cls, images, settings):
    model = fitted(cls, images, **settings)
    module, features = to_module(model), model.transform(images)
    channels_first = np.moveaxis(images.reshape(*images.shape[:3], -1), 3, 1)
    for layout in (images, images.reshape(30, -1), channels_first):
        assert_allclose(run(module, layout), features, atol=2e-5)
    assert_allclose(run(module, quarter_turn(images)), model.transform(quarter_turn(images)), atol=2e-5)


def test_a_plain_rbm_of_rows_that_are_no_images():
    rows = blobs(20).reshape(20, -1)[:, :11]
    model = fitted(rotrbm.RBM, rows)
    assert_allclose(run(to_module(model), rows), model.transform(rows), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cls", [rotrbm.RotationInvariantRBM, rotrbm.TransformationInvariantRBM, rotrbm.ExplicitRotationRBM]
)
def test_export_with_a_dynamic_batch(cls):
    images = blobs(20, 8)[:, :5]
    model = fitted(cls, images, n_rotations=8, reflections=True)
    program = torch.export.export(
        to_module(model), (torch.tensor(images[:3]),), dynamic_shapes=({0: torch.export.Dim("batch")},)
    )
    for n in (1, 20):
        assert_allclose(run(program.module(), images[:n]), model.transform(images[:n]), atol=2e-5)


@pytest.mark.parametrize("cls", SINGLE_LAYER)
def test_training_the_module_leaves_the_model_alone(cls):
    images = blobs(20)
    model = fitted(cls, images)
    module, features = to_module(model), model.transform(images)
    module(torch.tensor(images)).sum().backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert run(module, images).sum() < features.sum() - 1
    assert (model.transform(images) == features).all()


def test_refusals():
    with pytest.raises(InputError, match="fitted rotrbm transformer; got str"):
        to_module("model.rotrbm")
    with pytest.raises(NotFittedError):
        to_module(rotrbm.RBM())
    with pytest.raises(InputError, match=r"\(n, 1, 8, 8\)"):
        run(to_module(fitted(rotrbm.RBM, blobs(10))), blobs(2, 9))
