"""The web application. Images are asked for by row number, so no request can name a file."""

import secrets
import threading
from typing import Any

import flask
from flask import request
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException

from .._errors import InputError
from ..report.thumbnails import Thumbnails
from .learning import Learning
from .store import LabelStore, Snapshot

_LOOPBACK = ("127.0.0.1", "localhost")
_MOST_ASKED, _MOST_SKIPPED, _LARGEST_REQUEST = 256, 500, 64 << 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def create_app(
    page: bytes, store: LabelStore, learning: Learning, thumbnails: Thumbnails, token: str
) -> flask.Flask:
    app, reading = flask.Flask(__name__, static_folder=None), threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_REQUEST
    app.before_request(lambda: _admit(token))
    app.after_request(_with_headers)
    for kind in (InputError, OSError, HTTPException):
        app.register_error_handler(kind, _refusal)

    def rows(values: object, most: int | None = None) -> list[int]:
        total = len(store.snapshot.codes)
        if not isinstance(values, list) or not all(type(row) is int and 0 <= row < total for row in values):
            raise BadRequest("Expected a list of row numbers.")
        if most is not None and len(values) > most:
            raise BadRequest(f"Expected at most {most} row numbers.")
        return values

    @app.get("/")
    def show_page() -> flask.Response:
        return flask.Response(page, mimetype="text/html")

    @app.post("/api/labels")
    def labels() -> dict[str, Any]:
        snapshot = store.refresh()
        return (
            {"version": snapshot.version} if _field("version", int) == snapshot.version else _told(snapshot)
        )

    @app.post("/api/<any(label, confirm):how>")
    def label(how: str) -> dict[str, Any]:
        groups = _field("groups", list)
        if not all(
            isinstance(group, list) and len(group) == 2 and isinstance(group[0], str) for group in groups
        ):
            raise BadRequest("Expected pairs of a label and its rows.")
        store.label([(name, rows(members)) for name, members in groups], overwrite=how == "label")
        return _told(store.snapshot)

    @app.post("/api/add")
    def add() -> dict[str, Any]:
        store.add(_field("name", str), rows(_field("rows", list)))
        return _told(store.snapshot)

    @app.post("/api/<any(rename, merge):how>")
    def rename(how: str) -> dict[str, Any]:
        store.rename(_field("name", str), _field("to", str), merge=how == "merge")
        return _told(store.snapshot)

    @app.post("/api/delete")
    def delete() -> dict[str, Any]:
        store.delete(_field("name", str))
        return _told(store.snapshot)

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        store.undo(_field("version", int))
        return _told(store.snapshot)

    @app.post("/api/predictions")
    def predictions() -> dict[str, Any]:
        return learning.predictions()

    @app.post("/api/suggest")
    def suggest() -> list[int]:
        return learning.suggest(_count(), rows(_field("without", list), _MOST_SKIPPED))

    @app.post("/api/nearest")
    def nearest() -> list[int]:
        if not (examples := rows(_field("rows", list))):
            raise BadRequest("Expected at least one row number.")
        return learning.nearest(examples, _count(), rows(_field("without", list)), _field("unlabelled", bool))

    @app.post("/api/sheet")
    def sheet() -> dict[str, Any]:
        numbers = rows(_field("rows", list), _MOST_ASKED)
        with reading:
            return thumbnails.sheet(numbers, _field("view", str)) | {"numbers": numbers}

    return app


def _admit(token: str) -> None:
    """Refuse a site whose name was pointed at this computer, a page of another site, and other users."""
    host = request.headers.get("Host", "")
    name, _, port = host.partition(":")
    if name not in _LOOPBACK or not (port or "80").isdecimal():  # any port, because a tunnel may change it
        raise Forbidden("This server only answers as 127.0.0.1 or localhost.")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise Forbidden("This server only answers its own page.")
    offered = request.args.get("token", "") if request.method == "GET" else request.headers.get("X-Token", "")
    if not secrets.compare_digest(offered.encode("utf-8", "replace"), token.encode()):
        raise Forbidden("Open the whole address that rotrbm label printed. Its token is new at each start.")


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    return response


def _refusal(error: Exception) -> flask.Response:
    if isinstance(error, HTTPException):
        text, status = str(error.description), error.code
    elif isinstance(error, OSError):
        text, status = f"{error.filename}: {error.strerror}.", 500
    else:
        text, status = str(error), 409
    return flask.Response(text.encode("utf-8", "backslashreplace"), status, mimetype="text/plain")


def _field(name: str, kind: type) -> Any:
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        raise BadRequest(f"Expected {name} as {kind.__name__}.")
    return body[name]


def _count() -> int:
    if not 1 <= (count := _field("count", int)) <= _MOST_ASKED:
        raise BadRequest(f"Expected a count from 1 to {_MOST_ASKED}.")
    return count


def _told(snapshot: Snapshot) -> dict[str, Any]:
    return snapshot._asdict() | {"codes": snapshot.codes.tolist()}
