"""How the files in v1/ were made. It runs against commit 61b521e, and against no other:

    git worktree add ../released 61b521e
    PYTHONPATH=../released/src:tests python tests/released/make_v1.py

The saved encoders keep 4 harmonics instead of 150, which makes them small. Their recipes say so.
"""

import contextlib
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from released.cases import SMALL, as_bytes, checkpointed, encoder_cases, single_layer_cases, write_files
from rotrbm.encoding import fitting
from rotrbm.training import Trainer
from samples import flowers

import rotrbm
from rotrbm.cli import main
from rotrbm.estimators import _checkpoint

HERE = Path(__file__).resolve().with_name("v1")
expected = {}


def keep(name, model, images):
    model.save(HERE / f"{name}.safetensors")
    expected[f"{name}.images"] = images
    expected[f"{name}.features"] = model.transform(images)
    expected[f"{name}.angles"] = model.predict_angle(images)


def small_encoders():
    adapt = fitting.adapt
    return patch.object(fitting, "adapt", lambda *given: replace(adapt(*given), n_harmonics=4))


def encoders():
    for name, (images, settings, words) in encoder_cases().items():
        images = as_bytes(images)
        with small_encoders():
            model = rotrbm.InvariantEncoder(5, random_state=0, **settings).fit(images)
        assert words in model.describe_preparation(), (name, model.describe_preparation())
        model.layers_["pictures"] = model.layers_["pictures"][:1]
        keep(f"encoder-{name}", model, images[:3])


def clustering():
    images = as_bytes(flowers(16)[0][:, ::2, ::2])
    with small_encoders():
        model = rotrbm.InvariantClustering(3, n_neighbors=3, random_state=0).fit(images)
    model.save(HERE / "clustering.model")
    expected["clustering.images"] = new = as_bytes(flowers(12, seed=1)[0][:, ::2, ::2])
    expected["clustering.labels"] = model.predict(new)


def checkpoint():
    def stop(self, error):
        if self.epoch == 7:
            raise KeyboardInterrupt

    (path := HERE / "iri.checkpoint").unlink(missing_ok=True)
    with (
        patch.object(_checkpoint, "_WORK_PER_WRITE", 0),
        patch.object(Trainer, "_check", stop),
        contextlib.suppress(KeyboardInterrupt),
    ):
        checkpointed(path).fit(SMALL)
    expected["checkpoint.images"] = SMALL
    expected["checkpoint.components"] = checkpointed(None).fit(SMALL).components_


def command_line():
    """12-bit files of mixed sizes, with dark objects."""
    expected["command.files"] = files = np.rint(3900 - 3000 * flowers(8)[0]).astype(np.uint16)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), small_encoders():
        write_files(files, Path("images"))
        for name, options in (("encoder", "--components 5"), ("iri", "--model iri --components 4")):
            for command in (
                f"fit images -o m.rotrbm --crop 44 --size 20 {options}",
                "features m.rotrbm images -o f.csv",
            ):
                with contextlib.suppress(SystemExit):
                    main(command.split())
            shutil.copy("m.rotrbm", HERE / f"command-{name}.model")
            shutil.copy("f.csv", HERE / f"command-{name}.csv")


if __name__ == "__main__":
    encoders()
    for name, model in single_layer_cases().items():
        keep(name, model.fit(SMALL), SMALL)
    clustering()
    checkpoint()
    command_line()
    with np.load(HERE / "expected.npz") as earlier:
        expected |= {name: earlier[name] for name in earlier.files if name.startswith("v1-")}
    np.savez_compressed(HERE / "expected.npz", **expected)
