from functools import cache

import pytest
from analysis.shapes import fitted, shapes
from threadpoolctl import threadpool_limits

import rotrbm
from rotrbm import analysis
from rotrbm.images.identity import identify
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.page import Pictures, describe, render_page
from rotrbm.labelling.server import App
from rotrbm.labelling.store import LabelStore


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On so few images threads only wait for one another, here and in a command that a test starts."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1):
        yield


def encode(images, model):
    table = analysis.tabulate(model, images)
    clustering = rotrbm.InvariantClustering(3, encoder=model, random_state=0)
    clustering.fit(images, features=table.features)
    return table.features, describe(model, images, table, clustering, 0)


@cache
def encoded(each):
    return encode(shapes(each), fitted())


@pytest.fixture
def application(tmp_path):
    """Makes the application for shapes, or for other ``images``, with the token "secret", in ``tmp_path``."""

    def make(given=None, first_id=None, each=16, images=None):
        features, data = encoded(each) if images is None else encode(images, fitted())
        images = shapes(each) if images is None else images
        data = data | {"ids": [first_id or data["ids"][0], *data["ids"][1:]]}
        identities = [
            image._replace(id=name) for image, name in zip(identify(images), data["ids"], strict=True)
        ]
        store = LabelStore(tmp_path / "labels.csv", identities, given)
        pictures = Pictures(fitted(), images, data)
        app = App(
            render_page("shapes", pictures, data), store, pictures, Learning(fitted(), features, store, 0)
        )
        app.token = "secret"
        return app

    return make
