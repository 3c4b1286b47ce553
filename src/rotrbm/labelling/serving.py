"""Claiming a folder and a port, and answering on it."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import flask
import waitress

from .._errors import InputError

HOST = "127.0.0.1"
_THREADS = 6  # as many as a browser opens connections, so a refit holds no label up


@contextmanager
def claimed(folder: Path, port: int) -> Iterator[socket.socket]:
    """A socket on loopback, for the only server of ``folder``. The system frees both if it is killed."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} cannot be used ({cause}); give another --port, or none.") from error
    with listener:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(
                f"{folder} is open in another rotrbm label; use its page, or stop it first."
            ) from error
        with lock:
            yield listener


def serve(app: flask.Flask, listener: socket.socket) -> None:
    """Return on Ctrl-C or SIGTERM."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    waitress.create_server(app, sockets=[listener], threads=_THREADS).run()
