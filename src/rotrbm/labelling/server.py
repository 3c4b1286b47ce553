"""The web server. Images are asked for by row number, so no request can name a file."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import flask
from flask import request
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException
from werkzeug.serving import make_server

from .._errors import InputError
from ..report.thumbnails import Thumbnails
from .learning import Learning
from .store import LabelStore

HOST = "127.0.0.1"
_MOST_ASKED = 256
_MOST_SKIPPED = 500
_LARGEST_REQUEST = 64 << 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@contextmanager
def claimed(folder: Path, port: int) -> Iterator[socket.socket]:
    """A socket on loopback, for the only server of ``folder``. The system frees both if it is killed."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} cannot be used ({cause}); give another --port, or none.") from error
    try:
        with listener, filelock.FileLock(folder / ".lock", timeout=0):
            yield listener
    except filelock.Timeout:
        raise InputError(f"{folder} is open in another rotrbm label; use its page, or stop it.") from None


def serve(app: flask.Flask, listener: socket.socket) -> None:
    """Return on Ctrl-C or SIGTERM."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with suppress(SystemExit):
        make_server(HOST, 0, app, threaded=True, fd=listener.fileno()).serve_forever()


def create_app(
    page: bytes, store: LabelStore, learning: Learning, thumbnails: Thumbnails, token: str
) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_REQUEST
    app.before_request(lambda: _admit(token))
    app.after_request(_with_headers)
    for kind in (InputError, OSError, HTTPException):
        app.register_error_handler(kind, _refusal)
    app.add_url_rule("/", "page", lambda: page)
    app.add_url_rule("/api/predictions", view_func=learning.predictions, methods=["POST"])
    reading = threading.Lock()

    def rows(values: object, most: int = _LARGEST_REQUEST) -> list[int]:
        total = len(store.snapshot.codes)
        if not isinstance(values, list) or not all(type(row) is int and 0 <= row < total for row in values):
            raise BadRequest("Expected a list of row numbers.")
        if len(values) > most:
            raise BadRequest(f"Expected at most {most} row numbers.")
        return values

    @app.post("/api/<any(labels, label, confirm, add, rename, merge, delete, undo):action>")
    def change(action: str) -> dict[str, Any]:
        """Make a change, and answer with the labels. The action "labels" only asks whether they are new."""
        match action, request.get_json():
            case "labels", {"version": int(version)}:
                if version == store.refresh().version:
                    return {"version": version}
            case "label" | "confirm", {"groups": list(groups)} if all(map(_is_group, groups)):
                store.label([(name, rows(members)) for name, members in groups], action == "label")
            case "add", {"name": str(name), "rows": members}:
                store.add(name, rows(members))
            case "rename" | "merge", {"name": str(name), "to": str(new)}:
                store.rename(name, new, merge=action == "merge")
            case "delete", {"name": str(name)}:
                store.delete(name)
            case "undo", {"version": int(version)}:
                store.undo(version)
            case _:
                raise BadRequest(f"These are not the fields of {action}.")
        snapshot = store.snapshot
        return snapshot._asdict() | {"codes": snapshot.codes.tolist()}

    @app.post("/api/<any(suggest, nearest, sheet):question>")
    def ask(question: str) -> list[int] | dict[str, Any]:
        match question, request.get_json():
            case "suggest", {"count": int(count), "without": without} if 1 <= count <= _MOST_ASKED:
                return learning.suggest(count, rows(without, _MOST_SKIPPED))
            case "nearest", {"rows": [_, *_] as like, "count": int(count), "without": without} as body:
                return learning.nearest(rows(like), count, rows(without), bool(body.get("unlabelled")))
            case "sheet", {"rows": numbers, "view": str(view)}:
                with reading:
                    return thumbnails.sheet(rows(numbers, _MOST_ASKED), view) | {"numbers": numbers}
        raise BadRequest(f"These are not the fields of {question}.")

    return app


def _is_group(group: object) -> bool:
    """Whether it is a pair of a label and its rows."""
    return isinstance(group, list) and len(group) == 2 and isinstance(group[0], str)


def _admit(token: str) -> None:
    """Refuse a site whose name was pointed at this computer, a page of another site, and other users."""
    host = request.headers.get("Host", "")
    name, _, port = host.partition(":")
    if name not in (HOST, "localhost") or not (port or "80").isdecimal():  # a tunnel may change the port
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
        return flask.Response(error.description, error.code, mimetype="text/plain")
    text = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) else str(error)
    return flask.Response(text.encode("utf-8", "backslashreplace"), 409, mimetype="text/plain")
