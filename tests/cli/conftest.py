import csv
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from analysis.shapes import shapes

from rotrbm.cli import main
from rotrbm.io import write_image


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def rows(self, path=None):
        """The table in ``path``, or else on stdout."""
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(Path(path).read_text("utf-8") if path else self.out)))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return Result(stop.value.code, *capsys.readouterr())

    return command


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """48 dark shapes on white, 64 px wide, in three class folders."""
    root = tmp_path_factory.mktemp("shapes")
    for name, image in zip(shapes().ids, shapes().images, strict=True):
        write_image(root / name, np.rint(255 * (1 - image)).astype(np.uint8).repeat(2, 0).repeat(2, 1))
    return root


@pytest.fixture(scope="session")
def model(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shapes.rotrbm"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["fit", str(folder), "-o", str(path), "--size", "32"])
    return path
