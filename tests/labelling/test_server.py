"""What the server refuses, and what it keeps between starts."""

import socket
import threading

import numpy as np
import pytest
from analysis.shapes import fitted, shapes

from rotrbm import InputError, load
from rotrbm._runs import fingerprint
from rotrbm.analysis.exploring.layout import shared_cells
from rotrbm.images.identity import identify
from rotrbm.labelling.folder import Folder, keep, recall
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.server import claimed
from rotrbm.labelling.store import LabelStore

TOKEN = {"X-Token": "secret"}
CHANGE = {"name": "x", "rows": [0]}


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


@pytest.mark.parametrize("start", ["[", '{"a":'])
def test_deeply_nested_json_is_a_bad_request(application, start):
    client = application().test_client()
    body = start * 200_000 + "1" + ("]" if start == "[" else "}") * 200_000
    response = client.post("/api/add", data=body, headers=TOKEN, content_type="application/json")
    assert response.status_code == 400


def test_a_request_without_the_token_is_refused_before_its_body_comes(application, tmp_path):
    app = application()
    with claimed(tmp_path, 0) as listener:
        server = threading.Thread(target=app.serve, args=(listener, lambda address: None, False))
        server.start()
        try:
            with socket.create_connection(listener.getsockname(), timeout=20) as connection:
                connection.sendall(
                    b"POST /api/add HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000000\r\n\r\n"
                )
                assert connection.recv(12) == b"HTTP/1.1 403"
        finally:
            app.finished.set()
            server.join()


def test_a_folder_and_a_port_have_one_server(tmp_path):
    with claimed(tmp_path, 0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(InputError, match="open in another"), claimed(tmp_path, 0):
            pass
        with pytest.raises(InputError, match=f"Port {port}"), claimed(tmp_path / "other", port):
            pass


def learning_from(folder, given=None):
    store = LabelStore(folder / "labels.csv", identify(shapes()), given)
    return store, Learning(fitted(), fitted().transform(shapes()), store, 0)


def test_the_classifier_on_disk_follows_the_labels(tmp_path):
    store, learning = learning_from(tmp_path, shapes().labels.tolist())
    folder = Folder(tmp_path)
    with learning.saving_to(folder):
        store.rename("ell", "fork", merge=True)
    assert load(folder.classifier).classes_.tolist() == ["fork", "hook"]
    with learning.saving_to(folder):
        store.delete("hook")
    assert not folder.classifier.exists()


def test_suggestions_from_an_older_fit_leave_out_what_is_labelled_since(tmp_path):
    store, learning = learning_from(tmp_path)
    first = learning.suggest(6, [])
    store.add("x", first[:3])
    second = learning.suggest(6, first[3:4])
    assert second[:2] == first[4:] and len(set(second) - set(first)) == 4


def test_the_cache_goes_stale_with_its_files(tmp_path):
    (masks := tmp_path / "masks").mkdir()
    (masks / "a").write_text("1")
    path = tmp_path / "cache.npz"
    key = fingerprint([masks], 0)
    keep(path, key, np.eye(2), {"ids": ["é"]})
    assert recall(path, fingerprint([masks], 0))[1] == {"ids": ["é"]}
    assert recall(path, fingerprint([masks], 1)) is None
    (masks / "a").write_text("12")
    assert recall(path, fingerprint([masks], 0)) is None
    path.write_bytes(path.read_bytes()[:200])
    assert recall(path, key) is None


def test_a_large_set_shares_cells_among_like_images():
    kinds = np.arange(3_000) % 3
    features = (10 * np.eye(3)[kinds] + np.random.default_rng(0).normal(size=(3_000, 3))).astype(np.float32)
    cells = shared_cells(features, 40, 1.6, 0)
    assert len(cells) == 3_000
    assert len(np.unique(np.column_stack([cells, kinds]), axis=0)) == len(np.unique(cells, axis=0)) == 40
