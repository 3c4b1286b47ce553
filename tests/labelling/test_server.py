"""What the server refuses, and what it keeps between starts."""

import numpy as np
import pytest
from analysis.shapes import fitted, shapes

from rotrbm import InputError, load
from rotrbm.analysis.exploring.layout import shared_cells
from rotrbm.labelling import cache
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.server import claimed
from rotrbm.labelling.store import LabelStore

TOKEN, CHANGE = {"X-Token": "secret"}, {"name": "x", "rows": [0]}


def test_only_its_own_page_is_answered(application, tmp_path):
    client = application().test_client()
    for headers in (
        {},
        {"X-Token": "é"},
        TOKEN | {"Host": "localhost.example.org"},
        TOKEN | {"Origin": "http://localhost:81"},
        TOKEN | {"Origin": "null"},
    ):
        assert client.post("/api/add", json=CHANGE, headers=headers).status_code == 403
    assert client.get("/").status_code == client.get("/?token=other").status_code == 403
    assert client.get("/?token=secret", headers={"Host": "example.org"}).status_code == 403
    assert not (tmp_path / "labels.csv").exists()

    tunnel = TOKEN | {"Host": "127.0.0.1:9000", "Origin": "http://127.0.0.1:9000"}
    assert client.post("/api/add", json=CHANGE, headers=tunnel).json["classes"] == ["x"]
    assert client.get("/?token=secret").headers["X-Frame-Options"] == "DENY"
    for path in ("labels.csv", "static/app.py", "assets/label.js", "ell/00.png"):
        assert client.get(f"/{path}?token=secret").status_code == 404


def test_bad_requests_get_one_line(application):
    client = application().test_client()
    for what, body in (
        *(
            ("sheet", {"view": "original", "rows": rows})
            for rows in ([48], [-1], ["a.png"], [True], [0] * 257, [])
        ),
        ("label", {"groups": [["x"]]}),
        ("add", [1]),
        ("suggest", {"count": 10**9, "without": []}),
        ("nearest", {"rows": [], "count": 3, "without": [], "unlabelled": True}),
    ):
        response = client.post(f"/api/{what}", json=body, headers=TOKEN)
        assert response.status_code in (400, 409) and response.mimetype == "text/plain", (what, body)


def test_a_folder_and_a_port_have_one_server(tmp_path):
    with claimed(tmp_path, 0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(InputError, match="open in another"), claimed(tmp_path, 0):
            pass
        with pytest.raises(InputError, match=f"Port {port}"), claimed(tmp_path / "other", port):
            pass


def test_the_classifier_on_disk_follows_the_labels(tmp_path):
    store, path = LabelStore(tmp_path, shapes().ids.tolist(), shapes().labels.tolist()), tmp_path / "c.rotrbm"
    learning = Learning(fitted(), fitted().transform(shapes()), store, 0)
    with learning.saving_to(path):
        store.rename("ell", "fork", merge=True)
    assert load(path).classes_.tolist() == ["fork", "hook"]
    with learning.saving_to(path):
        store.delete("hook")
    assert not path.exists()


def test_suggestions_from_an_older_fit_leave_out_what_is_labelled_since(tmp_path):
    store = LabelStore(tmp_path, shapes().ids.tolist())
    learning = Learning(fitted(), fitted().transform(shapes()), store, 0)
    first = learning.suggest(6, [])
    store.add("x", first[:3])
    second = learning.suggest(6, first[3:4])
    assert second[:2] == first[4:] and len(set(second) - set(first)) == 4


def test_the_cache_goes_stale_with_its_files(tmp_path):
    (masks := tmp_path / "masks").mkdir()
    (masks / "a").write_text("1")
    path, key = tmp_path / "cache.npz", cache.fingerprint([masks], 0)
    cache.keep(path, key, np.eye(2), {"ids": ["é"]})
    assert cache.recall(path, cache.fingerprint([masks], 0))[1] == {"ids": ["é"]}
    assert cache.recall(path, cache.fingerprint([masks], 1)) is None
    (masks / "a").write_text("12")
    assert cache.recall(path, cache.fingerprint([masks], 0)) is None
    path.write_bytes(path.read_bytes()[:200])
    assert cache.recall(path, key) is None


def test_a_large_set_shares_cells_among_like_images():
    kinds = np.arange(3_000) % 3
    features = (10 * np.eye(3)[kinds] + np.random.default_rng(0).normal(size=(3_000, 3))).astype(np.float32)
    cells = shared_cells(features, 40, 1.6, 0)
    assert len(cells) == 3_000
    assert len(np.unique(np.column_stack([cells, kinds]), axis=0)) == len(np.unique(cells, axis=0)) == 40
