"""However many passes a command makes, it decodes each file, segments it and cuts each object out once."""

import pickle
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rotrbm.cli._job
import rotrbm.objects.nuclei
from rotrbm.formats import Spool, spool
from rotrbm.formats.readers.pillow import Frames
from rotrbm.io import write_image
from rotrbm.objects.cutouts import Objects

pytestmark = pytest.mark.slow

WELLS = [f"{row}0{column}" for row in "AB" for column in range(1, 6)]  # more than are kept open
COMPARE = "compare images --metadata plate.csv --by row -k 2"


@pytest.fixture
def counts(run, monkeypatch):
    """Writes a plate with nine nuclei to a well, and counts the work from then on."""
    rng = np.random.default_rng(0)
    y, x = np.indices((96, 96))
    for well in WELLS:
        mask = (np.hypot(y % 32 - 16, (x % 32 - 16) * rng.uniform(1, 1.3)) < 9) * (1 + y // 32 * 3 + x // 32)
        write_image(Path(f"images/{well}.png"), rng.poisson(20 + 100 * (mask > 0)).astype(np.uint8))
        write_image(Path(f"masks/{well}.png"), mask.astype(np.uint8))
    Path("plate.csv").write_text("\n".join(["well,row", *(f"{well},{well[0]}" for well in WELLS)]))
    found = {"decoded": Counter(), "segmented": Counter(), "cut": Counter()}

    def count(owner, name, kind, keys):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: found[kind].update(keys(*given)) or real(*given))

    count(Frames, "_decode", "decoded", lambda frames, _: [frames._file.location])
    count(rotrbm.objects.nuclei, "find_nuclei", "segmented", lambda pixels, *_: [pixels.tobytes()])
    count(Objects, "cut", "cut", lambda _, pages, rows, opener: [(pages.name, row) for row in rows.tolist()])
    monkeypatch.setattr(rotrbm.cli._job, "_IN_MEMORY_BYTES", 0)  # as for a set of a real size
    return found


def once_each(counts):
    """How many things of each kind were done, if none was done twice. The count starts again."""
    assert {kind: max(done.values(), default=1) for kind, done in counts.items()} == dict.fromkeys(counts, 1)
    totals = tuple(map(len, counts.values()))
    for done in counts.values():
        done.clear()
    return totals


def test_fields(run, counts):
    for command in [
        f"{COMPARE} --find 0 -o compared",
        "explore images --find 0 -o explored",
        "train explored/model.rotrbm images --labels plate.csv --label-column row -o rows.rotrbm",
        "predict rows.rotrbm images -o predicted.csv",
    ]:
        result = run(*command.split())
        assert result.status == 0, result.err
        assert once_each(counts) == (10, 10, 90), command
    assert run("measure", "images", "--masks", "masks", "-o", "measured.csv").status == 0
    assert Counter(counts["decoded"].values()) == {1: 20}


def test_whole_images(run, counts, folder, model):
    for command in [
        ["explore", model, folder, "-o", "explored"],
        ["train", model, folder, "-o", "shapes.rotrbm"],
        ["predict", "shapes.rotrbm", folder, "-o", "predicted.csv"],
    ]:
        assert run(*command).status == 0
        assert once_each(counts) == (48, 0, 0), command


@pytest.mark.parametrize("fault", ["full", "missing"])
def test_without_room_for_the_spool_the_results_are_the_same(run, counts, monkeypatch, fault):
    command = ["measure", "images", "--masks", "masks"]
    expected = run(*command).rows()
    if fault == "full":
        monkeypatch.setattr(spool, "_MOST_BYTES", 30_000)
    else:
        monkeypatch.setattr(tempfile, "tempdir", "missing")
    counts["decoded"].clear()
    assert run(*command).rows() == expected
    assert max(counts["decoded"].values()) > 1


@pytest.mark.parametrize("side", [3, 600])
@pytest.mark.parametrize("dtype", ["?", "u1", ">u2", "f4"])
def test_a_spool_gives_back_what_it_was_given(side, dtype):
    planes = np.random.default_rng(0).integers(0, 200, (1, 3, side, side + 1)).astype(dtype)
    arrays = [planes, planes.transpose(0, 2, 3, 1), planes[:, :, ::-1, ::2]]
    kept = Spool()
    for key, array in enumerate(arrays):
        kept.put(key, array, "fact")
    for key, array in enumerate(arrays):
        found, fact = kept.get(key)
        assert_array_equal(found, array, strict=True)
        assert fact == "fact"
    assert pickle.loads(pickle.dumps(kept)) is None
