"""The results of finished tasks, which outlive an interrupted run."""

import contextvars
import os
import pickle
import tempfile
from pathlib import Path
from typing import Any

from .._atomic import clear_stale, write_file
from .._errors import InputError


class Parts:
    """A folder of pickles. Only the client uses it, so workers need no access to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._is_checked = False

    def has(self, name: str) -> bool:
        return self._path(name).exists()

    def write(self, name: str, pickled: bytes) -> None:
        self._check()
        # In a context of its own, or `together` would hold it back with the outputs, and drop it with them.
        contextvars.Context().run(write_file, self._path(name), pickled)

    def read(self, name: str) -> Any:
        self._check()
        return pickle.loads(self._path(name).read_bytes())

    def remove(self) -> None:
        """Delete the parts, those of other settings or older inputs too."""
        for path in self.folder.glob(self._path("*").name):
            path.unlink()
        clear_stale(self.folder)
        if self.folder.is_dir() and not any(self.folder.iterdir()):
            self.folder.rmdir()

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.rotrbm-part"

    def _check(self) -> None:
        """Loading a pickle can run code, so the folder is its user's alone."""
        if self._is_checked:
            return
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        # A network share may give all that we write to another user than the one who runs this.
        with tempfile.TemporaryFile(dir=self.folder) as own:
            if os.fstat(own.fileno()).st_uid != self.folder.stat().st_uid:
                raise InputError(f"{self.folder} is another user's; remove it, or give another output.")
        self._is_checked = True
