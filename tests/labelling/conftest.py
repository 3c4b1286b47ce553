from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from analysis.shapes import fitted, shapes

import rotrbm
from rotrbm import analysis
from rotrbm.analysis.collection import collect
from rotrbm.labelling.app import create_app
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.page import describe, render_page, thumbnails_for
from rotrbm.labelling.store import LabelStore


@cache
def encoded():
    model, images = fitted(), collect(shapes())
    table = analysis.tabulate(model, images)
    clustering = rotrbm.InvariantClustering(3, encoder=model, random_state=0)
    return table, clustering.fit(shapes().images, features=table.features)


@pytest.fixture
def application(tmp_path):
    """Makes the application for the 48 shapes. Its token is "secret", and its files are in ``tmp_path``."""

    def make(given=None, first_id=None):
        table, clustering = encoded()
        ids = np.array([first_id or shapes().ids[0], *shapes().ids[1:]])
        images, table = (
            collect(replace(shapes(), ids=ids)),
            table._replace(columns=table.columns | {"id": ids}),
        )
        data, store = (
            describe(fitted(), images, table, clustering, 0),
            LabelStore(tmp_path, ids.tolist(), given),
        )
        learning, thumbnails = (
            Learning(fitted(), table.features, store, 0),
            thumbnails_for(fitted(), images, data),
        )
        return create_app(render_page("shapes", data), store, learning, thumbnails, "secret")

    return make
