from functools import cache

import pytest
from analysis.shapes import fitted, shapes
from threadpoolctl import threadpool_limits

import rotrbm
from rotrbm import analysis
from rotrbm.images import as_image_set
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.page import describe, render_page, thumbnails_for
from rotrbm.labelling.server import create_app
from rotrbm.labelling.store import LabelStore


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On so few images threads only wait for one another, here and in a command that a test starts."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1):
        yield


@cache
def encoded():
    model, images = fitted(), as_image_set(shapes())
    table = analysis.tabulate(model, images)
    clustering = rotrbm.InvariantClustering(3, encoder=model, random_state=0)
    clustering.fit(shapes().images, features=table.features)
    return table.features, describe(model, images, table, clustering, 0)


@pytest.fixture
def application(tmp_path):
    """Makes the application for the 48 shapes. Its token is "secret", and its files are in ``tmp_path``."""

    def make(given=None, first_id=None):
        features, data = encoded()
        data = data | {"ids": [first_id or data["ids"][0], *data["ids"][1:]]}
        store = LabelStore(tmp_path, data["ids"], given)
        learning = Learning(fitted(), features, store, 0)
        thumbnails = thumbnails_for(fitted(), as_image_set(shapes()), data)
        return create_app(render_page("shapes", data), store, learning, thumbnails, "secret")

    return make
