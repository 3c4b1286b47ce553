"""How the files in v2/ were made. It runs against commit 12e459f, and against no other:

    git worktree add ../released 12e459f
    PYTHONPATH=../released/src:tests python tests/released/make_v2.py

The saved encoders have few harmonics, rings and patch units, which makes them small. Their recipes say so.
With only 2 harmonics, the shape branch's whitening would magnify rounding errors up to 100,000 times.
Git ignores *.rotrbm, so each such file is kept as *.model.
"""

import contextlib
import shutil
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from released.cases import as_bytes, write_files
from rotrbm.encoding.recipe import Recipe
from samples import blobs, flowers

import rotrbm
from rotrbm.cli import main
from rotrbm.geometry.frame import centred_grid, disc
from rotrbm.labelling import app, serving

HERE = Path(__file__).resolve().with_name("v2")
Z = centred_grid(48)
expected = {}


def scenes():
    """For each kind of scene: the images, the encoder's settings, and what it must have decided."""
    rng = np.random.default_rng(0)
    directions = np.exp(2j * np.pi * rng.random((16, 1, 1)))
    scattered = flowers(16)[0]
    shaded = 0.3 + 0.5 * blobs(16, 48)
    centred = flowers(16, shift=1, sizes=(9, 11))[0] * shaded
    neighbours = sum(np.exp(-((np.abs(Z - 21 * directions * 1j**k) / 9) ** 2)) for k in range(4))
    crowded = 0.2 * neighbours + 0.7 * centred
    stains = np.float32([0.6, 1.5, 0.8])
    dyes = np.stack([centred, flowers(16, seed=1, shift=1, sizes=(3, 9))[0] * shaded], axis=3)
    tissue = 0.9 * np.exp(-(blobs(16, 32)[..., None] ** 2) * stains)
    wafers = disc(32) * np.where(rng.random((16, 32, 32)) < 0.1, 1, 0.5)
    large = flowers(16, shift=1, sizes=(14, 16))[0].repeat(2, 1).repeat(2, 2) * (0.4 + blobs(16, 96) / 2)
    return {
        "in-place": (centred, {}, {"centre": False, "rescale": False, "disc_only": True}),
        "large": (large, {"reflections": True}, {"side": 96, "full_frame": False}),
        "centred": (flowers(16, sizes=(8, 9))[0] * shaded, {}, {"centre": True, "rescale": False}),
        "dark": (0.9 - 0.7 * scattered * shaded, {}, {"transmitted": (True,), "rescale": True}),
        "silhouettes": (flowers(16, shift=6, sizes=(6, 14))[0], {}, {"solid": True, "rescale": True}),
        "tiny": (centred[:, ::2, ::2], {"measurements": False}, {"side": 24, "full_frame": False}),
        "crowded": (0.9 - crowded, {}, {"crowded": True}),
        "smear": (0.9 * np.exp(-crowded[..., None] * stains), {"reflections": True}, {"crowded": True}),
        "photograph": (0.9 * np.exp(-centred[..., None] * stains), {}, {"transmitted": (True,) * 3}),
        "dyes": (dyes, {}, {"distinct_channels": True, "transmitted": (False, False)}),
        "sloping": (0.8 - 0.5 * scattered + (Z * directions).real / 200, {}, {"sloped": True}),
        "noisy": (0.4 + 0.2 * scattered + rng.normal(0, 0.1, scattered.shape), {}, {"full_frame": False}),
        "channels": (scattered[:, ::2, ::2, None] * rng.random((16, 1, 1, 7)), {}, {"full_frame": False}),
        "first-recipe": (centred, {"version": 1}, {"full_frame": False}),
        "texture": (blobs(16, 40), {}, {"full_frame": True, "one_sided": False, "brightest": None}),
        "tissue": (tissue, {"reflections": True}, {"full_frame": True, "transmitted": (True,) * 3}),
        "wafer": (wafers, {}, {"full_frame": True, "one_sided": True}),
    }


def disturbed(images):
    """Two images as they are, then one each with less light, a shift, a scale bar and a second object."""
    images = images[:6].copy()
    side = images.shape[1]
    images[2] = 0.8 * images[2]
    images[3] = np.roll(images[3], side // 8, axis=0)
    images[4, -4:-2, side // 2 : -3] = 0
    images[5, : side // 6, : side // 6] = images[5, side // 2, side // 2]
    return images


def small_encoders():
    sized = Recipe.sized
    small = {"n_harmonics": 6, "ring_radii": (0.3, 0.75)}
    patches = {"n_patch_units": 3, "n_visible": 6}

    def shrunk(recipe, *given):
        return replace(sized(recipe, *given), **small, **(patches if recipe.version == 2 else {}))

    return patch.object(Recipe, "sized", shrunk)


def encoders():
    for name, (images, settings, decisions) in scenes().items():
        images = as_bytes(images)
        model = rotrbm.InvariantEncoder(16, random_state=0, **settings).fit(images)
        assert decisions.items() <= model.preparation_.items(), (name, model.preparation_)
        model.layers_["pictures"] = model.layers_["pictures"][:1]
        model.save(HERE / f"encoder-{name}.safetensors")
        new = disturbed(images)
        expected[f"encoder-{name}.images"] = new
        expected[f"encoder-{name}.features"] = model.transform(new)
        expected[f"encoder-{name}.angles"] = model.predict_angle(new)
        expected[f"encoder-{name}.prepared"] = model.prepare(new, 8)
        expected[f"encoder-{name}.words"] = np.array(model.describe_preparation())


def classifier():
    images, petals = flowers(40)
    names = np.array([f"{count} petals" for count in petals])
    model = rotrbm.InvariantClassifier(random_state=0).fit(as_bytes(images[:, ::2, ::2]), names)
    model.encoder_.layers_["pictures"] = model.encoder_.layers_["pictures"][:1]
    model.save(HERE / "classifier.model")
    new = as_bytes(flowers(12, seed=1)[0][:, ::2, ::2])
    expected["classifier.images"] = new
    expected["classifier.labels"] = model.predict(new).astype(str)
    expected["classifier.probabilities"] = model.predict_proba(new)


def run(command):
    with contextlib.suppress(SystemExit):
        main(command.split())


def label_folder():
    """A session in which half of some 12-bit files of mixed sizes get a label, and a class stays empty."""
    shapes, petals = flowers(16)
    expected["label.files"] = np.rint(3900 - 3000 * shapes).astype(np.uint16)

    def label(server, listener):
        store = create_app.call_args.args[1]
        for count, name in {2: "rod", 3: "=three", 4: "vier Blätter", 5: "star, small"}.items():
            store.add(name, np.flatnonzero(petals == count)[:2].tolist())
        store.add("unused")

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        patch.object(app, "create_app", wraps=app.create_app) as create_app,
        patch.object(serving, "serve", label),
    ):
        write_files(expected["label.files"], Path("images"))
        run("label images -o label --no-browser --size 24")
        run("features label/encoder.rotrbm images -o features.csv")
        run("predict label/classifier.rotrbm images -o predictions.csv")
        shutil.copytree("label", HERE / "label", ignore=shutil.ignore_patterns(".lock"))
        for name in ("features.csv", "predictions.csv"):
            shutil.copy(name, HERE / f"label-{name}")
    for path in (HERE / "label").glob("*.rotrbm"):
        path.rename(path.with_suffix(".model"))


if __name__ == "__main__":
    shutil.rmtree(HERE, ignore_errors=True)
    HERE.mkdir()
    with small_encoders(), warnings.catch_warnings(action="ignore"):
        encoders()
        classifier()
        label_folder()
    np.savez_compressed(HERE / "expected.npz", **expected)
