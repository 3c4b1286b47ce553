"""The global settings of other libraries change no result."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, flowers

import rotrbm
from rotrbm import analysis
from rotrbm.estimators import MODELS
from rotrbm.report import write_report

IMAGES, PETALS = flowers(32)


def small(name, **settings):
    model = MODELS[name](8, random_state=0, **settings)
    return model if name == "encoder" else model.set_params(n_iter=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["encoder", "iri"])
def test_data_frames_as_scikit_learns_output(name, tmp_path):
    dask_array = pytest.importorskip("dask.array")
    model = small(name).fit(IMAGES)

    def answers():
        features = np.asarray(model.transform(IMAGES))
        analysis.keep_reference(model, IMAGES)
        write_report(tmp_path / "report.html", model, IMAGES)
        return (
            analysis.embed(features),
            analysis.tabulate(model, IMAGES).columns["outlier"],
            rotrbm.InvariantClustering(3, encoder=model, random_state=0).fit_predict(IMAGES),
            rotrbm.InvariantClassifier(encoder=model, random_state=0).fit(IMAGES, PETALS).predict(IMAGES),
        )

    expected = answers()
    with sklearn.config_context(transform_output="pandas"):
        for ours, theirs in zip(answers(), expected, strict=True):
            assert_array_equal(ours, theirs)
        lazy, frame = model.transform(dask_array.from_array(IMAGES, (8, -1, -1))), model.transform(IMAGES)
        assert isinstance(lazy, dask_array.Array)
        assert_allclose(lazy.compute(), frame.to_numpy(), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_double_precision_as_torchs_default(name):
    torch = pytest.importorskip("torch")
    images, settings = blobs(30, 12), {"n_rotations": 6} if name in ("iri", "eri", "ti") else {}
    expected = small(name, device="cpu", **settings).fit_transform(images)
    torch.set_default_dtype(torch.float64)
    try:
        model = small(name, device="cpu", **settings).fit(images)
        assert_allclose(model.transform(images), expected, atol=1e-5)
        module = rotrbm.nn.to_module(model)
        for dtype in (torch.float32, torch.float64):
            features = module(torch.tensor(images, dtype=dtype))
            assert features.dtype == torch.float64
            assert_allclose(features.detach(), expected, atol=2e-4)
    finally:
        torch.set_default_dtype(torch.float32)
