"""The web server. Images are asked for by row number, so no request can name a file.

Werkzeug's server hands a request over before its body is read, so nothing is kept of one without the token.
"""

import logging
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import flask
import orjson
from flask import request
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException
from werkzeug.serving import make_server

from .._atomic import locked
from .._errors import InputError
from .learning import Learning
from .page import Pictures
from .store import LabelStore

HOST = "127.0.0.1"
_MOST_ASKED = 256
_MOST_SKIPPED = 500
_LARGEST_REQUEST = 64 << 20
_SECONDS_BETWEEN_LOOKS = 0.1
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
    with listener, ExitStack() as stack:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(locked(folder / ".lock"))
        except filelock.Timeout:
            raise InputError(f"{folder} is open in another rotrbm label; use its page, or stop it.") from None
        yield listener


class App(flask.Flask):
    """Serves ``page``, the ``pictures`` that it shows, and changes to the labels in ``store``.

    Without ``learning`` it knows no guess, and so can give none away. The page can then end the server, and
    is answered with what ``conclude`` gives.
    """

    def __init__(
        self,
        page: bytes,
        store: LabelStore,
        pictures: Pictures,
        learning: Learning | None = None,
        conclude: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        super().__init__(__name__, static_folder=None)
        self.token = secrets.token_urlsafe(24)
        #: Set it to stop the server.
        self.finished = threading.Event()
        self._store = store
        self._pictures = pictures
        self._learning = learning
        self._conclude = conclude

        self.config["MAX_CONTENT_LENGTH"] = _LARGEST_REQUEST
        self.before_request(lambda: _admit(self.token))
        self.after_request(_with_headers)
        for kind in (InputError, OSError, HTTPException):
            self.register_error_handler(kind, _refusal)
        self.add_url_rule("/", "page", lambda: page)
        self.post("/api/<any(labels, label, confirm, add, rename, merge, delete, undo, redo):action>")(
            self._change
        )
        self.post("/api/<any(sheet, closeup, field):kind>")(self._picture)
        if learning is None:
            self.post("/api/finish")(self._finish)
        else:
            self.post("/api/<any(predictions, accuracy, suggest, draw, nearest):question>")(self._answer)

    def serve(self, listener: socket.socket, announce: Callable[[str], None], open_browser: bool) -> None:
        """``announce`` the page's address, and return on Ctrl-C or SIGTERM, or when ``finished`` is set."""
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # it would print each request, with the token
        server = make_server(HOST, 0, self, threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=(_SECONDS_BETWEEN_LOOKS,), daemon=True).start()
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={self.token}"
        try:
            with suppress(KeyboardInterrupt, SystemExit):
                announce(address)
                if open_browser:  # some browsers do not return until they are closed
                    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
                while not self.finished.wait(_SECONDS_BETWEEN_LOOKS):  # on Windows, Ctrl-C ends no wait
                    pass
        finally:
            server.shutdown()
        self._store.refresh()

    def _change(self, action: str) -> dict[str, Any]:
        """Make a change, and answer with the labels. The action "labels" only asks whether they are new."""
        store = self._store
        match action, _body():
            case "labels", {"version": int(version)}:
                if version == store.refresh().version:
                    return {"version": version, "trouble": self._trouble()}
            case "label" | "confirm", {"groups": list(groups)} if all(map(_is_group, groups)):
                store.label([(name, self._rows(rows)) for name, rows in groups], action == "label")
            case "add", {"name": str(name), "rows": rows}:
                store.add(name, self._rows(rows))
            case "rename" | "merge", {"name": str(name), "to": str(new)}:
                store.rename(name, new, merge=action == "merge")
            case "delete", {"name": str(name)}:
                store.delete(name)
            case "undo" | "redo", {"version": int(version)}:
                store.undo(version, redo=action == "redo")
            case _:
                raise BadRequest(f"These are not the fields of {action}.")
        snapshot = store.snapshot
        return {
            "version": snapshot.version,
            "classes": snapshot.classes,
            "codes": snapshot.codes.tolist(),
            "kept": snapshot.kept,
            "latest": snapshot.latest,
            "undone": snapshot.undone,
            "notice": store.notice,
            "trouble": self._trouble(),
        }

    def _picture(self, kind: str) -> dict[str, Any]:
        match kind, _body():
            case "sheet", {"rows": rows, "view": str(view)}:
                return self._pictures.sheet(self._rows(rows, _MOST_ASKED), view)
            case "closeup", {"row": row}:
                return self._pictures.closeup(*self._rows([row]))
            case "field", {"row": row}:
                return self._pictures.field(*self._rows([row]))
        raise BadRequest(f"These are not the fields of {kind}.")

    def _answer(self, question: str) -> list[int] | dict[str, Any]:
        assert self._learning is not None
        body = _body()
        if question == "predictions":
            return self._learning.predictions()
        if question == "accuracy":
            return self._learning.accuracy()
        count = body.get("count")
        if not isinstance(count, int) or not 1 <= count <= _MOST_ASKED:
            raise BadRequest(f"Expected a count from 1 to {_MOST_ASKED}.")
        match question, body:
            case "draw", _:
                return self._learning.draw(count)
            case "suggest", {"without": without}:
                return self._learning.suggest(count, self._rows(without, _MOST_SKIPPED))
            case "nearest", {"rows": [_, *_] as rows, "without": without, "unlabelled": bool(unlabelled)}:
                return self._learning.nearest(self._rows(rows), count, self._rows(without), unlabelled)
        raise BadRequest(f"These are not the fields of {question}.")

    def _finish(self) -> flask.Response:
        response = flask.jsonify(self._conclude())
        response.call_on_close(self.finished.set)
        return response

    def _trouble(self) -> str:
        """Why a file is out of date, if one is."""
        if self._learning is None:
            return self._store.trouble
        return self._store.trouble or self._learning.trouble

    def _rows(self, values: object, most: int | None = None) -> list[int]:
        total = len(self._store.keys)
        if not isinstance(values, list) or not all(type(row) is int and 0 <= row < total for row in values):
            raise BadRequest("Expected a list of row numbers.")
        if most is not None and len(values) > most:
            raise BadRequest(f"Expected at most {most} row numbers.")
        return values


def _body() -> dict[str, Any]:
    """The request's JSON. orjson refuses deep nesting, on which Python's parser overflows its stack."""
    try:
        body = orjson.loads(request.get_data())
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):
        raise BadRequest("Expected a JSON object.")
    return body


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
