"""A notebook's way through the library: arrays in, a foreign model, and no file but the reports."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import rotrbm
from rotrbm import analysis
from rotrbm.report import write_comparison, write_report


def field_of_nine_nuclei(radius, rng):
    y, x = np.indices((144, 144)) % 48
    radii = np.kron(rng.normal(radius, 0.4, (3, 3)), np.ones((48, 48)))
    nuclei = gaussian_filter(1.0 * (np.hypot(y - 24, x - 24) < radii), 1)
    return rng.poisson(100 + 800 * nuclei).astype(np.uint16)


def sorted_pixels(images):
    return np.sort(images.reshape(len(images), -1), axis=1)


@pytest.mark.slow
def test_a_pipeline_goes_from_arrays_through_segment_the_classifier_and_compare(tmp_path, monkeypatch):
    pytest.importorskip("anndata")
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    drugs = {f"field-{k}": "swelling" if k % 2 else "none" for k in range(10)}
    fields = {name: field_of_nine_nuclei(9 if drug == "none" else 12, rng) for name, drug in drugs.items()}
    masks = {name: rotrbm.segment(field) for name, field in fields.items()}
    cells = rotrbm.read_images(fields, masks=masks)
    assert len(cells) == 90

    pipeline = make_pipeline(FunctionTransformer(sorted_pixels), PCA(4)).fit(cells.images)
    truth = cells.obs["field"].map(drugs).to_numpy(str)
    few = np.where(np.arange(90) % 9 == 0, truth, "")
    classifier = rotrbm.InvariantClassifier(encoder=pipeline, random_state=0).fit(cells, few)
    assert classifier.score(cells, truth) > 0.95

    metadata = pd.DataFrame({"field": list(drugs), "drug": list(drugs.values())})
    for model in (pipeline, classifier):
        result = analysis.compare(model, cells, metadata, "drug", control="none")
        assert result.differ
    effects = result.differences.set_index("measure")["effect"]
    assert effects["area"] > 0 and effects["class_swelling"] > 0

    table = analysis.tabulate(pipeline, cells).assign(predicted=classifier.predict(cells))
    write_report("report.html", pipeline, cells, table=table)
    write_comparison("comparison.html", result, cells)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["comparison.html", "report.html"]
    assert cells.ids[-1] in (tmp_path / "report.html").read_text("utf-8")

    data = table.to_anndata()
    np.testing.assert_allclose(data.X, pipeline.transform(cells.images), atol=1e-3)
    assert list(data.obs_names) == list(cells.ids)
    assert {"field", "x", "y", "size", "predicted"} <= set(data.obs)
    traits = analysis.describe_groups(analysis.measure(cells), truth).set_index("group")["traits"]
    assert "larger" in traits["swelling"] and "smaller" in traits["none"]
