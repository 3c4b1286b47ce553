"""How the files in v3/ were made. It runs against commit 2cd7a45, and against no other:

    git worktree add ../released 2cd7a45
    PYTHONPATH=../released/src:tests python tests/released/make_v3.py

The saved encoders have few harmonics, rings and patch units, which makes them small. Their recipes say so.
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
import pandas as pd
from released.cases import PETALS, as_bytes, kind_at, write_answers, write_inputs
from samples import blobs, flowers

import rotrbm
from rotrbm.cli import main
from rotrbm.encoder.recipe import Recipe
from rotrbm.geometry.frame import centred_grid, disc
from rotrbm.io import write_image
from rotrbm.labelling.server import App

HERE = Path(__file__).resolve().with_name("v3")
Z = centred_grid(48)
expected = {}


def scenes():
    """For each path of the preparation: the images, the encoder's settings, and what it must have decided."""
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
    signs = np.where(np.arange(16) % 2, 1, -1)[:, None, None]
    large = centred.repeat(3, 1).repeat(3, 2)
    noisy = 0.4 + 0.2 * scattered + rng.normal(0, 0.1, scattered.shape)
    channels = scattered[:, ::2, ::2, None] * rng.random((16, 1, 1, 7))
    return {
        "objects": (scattered * shaded, {}, {"centre": True, "centre_frame": False, "singleness": 1}),
        "dark": (0.9 - 0.7 * centred, {"rescale": False}, {"centredness": 1, "rescale": False}),
        "either": (0.5 + signs * scattered / 3, {"measurements": False}, {"emptiness": 1}),
        "large": (large, {"reflections": True}, {"side": 144, "full_frame": False}),
        "silhouettes": (
            flowers(16, shift=6, sizes=(6, 14))[0],
            {"centre": True, "rescale": True},
            {"solid": True},
        ),
        "smear": (0.9 * np.exp(-crowded[..., None] * stains), {"reflections": True}, {"emptiness": 0}),
        "dyes": (dyes, {"framing": "object", "polarity": "bright", "cd_epochs": 1}, {"emptiness": 1}),
        "noisy": (noisy, {}, {"full_frame": False}),
        "channels": (channels, {}, {"side": 24, "full_frame": False}),
        "tissue": (tissue, {"reflections": True}, {"full_frame": True}),
        "wafer": (wafers, {"framing": "frame"}, {"full_frame": True, "centre": False}),
    }


def disturbed(images):
    """An image as it is, then one each with less light, a shift, two marks and a second object."""
    images = images[:6].copy()
    side = images.shape[1]
    images[1] = 0.8 * images[1]
    images[2] = np.roll(images[2], side // 8, axis=0)
    images[3, -4:-2, side // 2 : -3] = 0
    images[4, 2:4, 3 : side // 2] = 255
    images[5, : side // 6, : side // 6] = images[5, side // 2, side // 2]
    return images


def small_encoders():
    sized = Recipe.sized
    small = {"n_harmonics": 4, "ring_radii": (0.3, 0.75), "n_patch_units": 2, "n_visible": 4}
    return patch.object(Recipe, "sized", lambda *given: replace(sized(*given), **small))


def encoders():
    for name, (images, settings, decisions) in scenes().items():
        images = as_bytes(images)
        model = rotrbm.InvariantEncoder(20, random_state=0, **settings).fit(images)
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
    encoder = rotrbm.InvariantEncoder(20, random_state=0)
    model = rotrbm.InvariantClassifier(encoder, random_state=0).fit(as_bytes(images[:, ::2, ::2]), names)
    model.save(HERE / "classifier.model")
    new = as_bytes(flowers(12, seed=1)[0][:, ::2, ::2])
    expected["classifier.images"] = new
    expected["classifier.labels"] = model.predict(new).astype(str)
    expected["classifier.probabilities"] = model.predict_proba(new)


def run(command, status=0):
    try:
        main(command.split())
    except SystemExit as stop:
        assert stop.code == status, (command, stop.code)


def fields():
    """Two fields of 16 nuclei each, round or long, and two images of coarse and fine tissue."""
    rng = np.random.default_rng(0)
    pictures = []
    for long in (1.0, 1.8):
        z = centred_grid(32) * np.exp(2j * np.pi * rng.random((16, 1, 1)))
        radii = rng.uniform(6, 7.5, (16, 1, 1))
        nuclei = np.clip(radii - np.hypot(z.real / long**0.5, z.imag * long**0.5), 0, 1)
        nuclei = 0.05 + nuclei * (0.5 + 0.3 * blobs(16, 32, seed=len(pictures)))
        pictures.append(np.block([list(row) for row in nuclei.reshape(4, 4, 32, 32)]))
    expected["fields.files"] = as_bytes(np.stack(pictures))
    coarse = np.block([list(row) for row in blobs(4, 48).reshape(2, 2, 48, 48)])
    fine = np.block([list(row) for row in blobs(36, 16).reshape(6, 6, 16, 16)])
    expected["slides.files"] = as_bytes(0.9 * np.exp(-np.stack([coarse, fine])[..., None] * [0.6, 1.5, 0.8]))


def cutting_classifiers():
    for name, source, option in (("find", "fields", "--find 0"), ("tiles", "slides", "--tiles 24")):
        run(f"train {source} -o {name}.rotrbm --components 20 --groups none {option}")
        run(f"predict {name}.rotrbm {source} -o {name}.csv {option}")
        shutil.copy(f"{name}.rotrbm", HERE / f"{name}.model")
        shutil.copy(f"{name}.csv", HERE / f"{name}-predictions.csv")


@contextlib.contextmanager
def in_the_page(work):
    """``work`` gets a function that sends the page's requests."""

    def serve(app, *args, **options):
        def post(action, **body):
            answer = app.test_client().post(f"/api/{action}", json=body, headers={"X-Token": app.token})
            assert answer.status_code == 200, answer.text
            return answer.json

        work(post)
        app._store.refresh()

    with patch.object(App, "serve", serve):
        yield


def label_folder():
    """Half of the images get a label. One class is renamed, one stays empty, and one step is undone."""

    def label(post):
        for first, name in enumerate(["stick", *PETALS[1:]]):
            post("add", name=name, rows=[first, first + 4])
        post("add", name="unused", rows=[])
        post("rename", name="stick", to=PETALS[0])
        post("undo", version=post("label", groups=[[PETALS[0], [9]]])["version"])

    with in_the_page(label):
        run("label images -o label --no-browser --size 24 --components 20")
    run("features label/encoder.rotrbm images -o features.csv")
    run("predict label/classifier.rotrbm images -o predictions.csv")
    for name in ("features.csv", "predictions.csv"):
        shutil.copy(name, HERE / f"label-{name}")


def audit_folder():
    """Five of ten drawn images are labelled. The counts are those of the audit once it is finished."""
    command = "audit label/classifier.rotrbm images --sample 10 --no-browser -o"
    write_answers(Path("answers.csv"))
    run(f"{command} finished --answers answers.csv")
    shutil.copy("finished/counts.csv", HERE / "audit-counts.csv")
    truth = pd.read_csv("answers.csv", index_col="id")["label"]
    drawn = pd.read_csv("finished/sample.csv")["id"]

    def label(post):
        for row in range(5):
            post("label", groups=[[truth[drawn[row]], [row]]])

    with in_the_page(label):
        run(f"{command} audit", status=1)


def found_nuclei():
    """What was stored of nuclei that --find cut out. Those of a row are level, so their order is frail."""
    rng = np.random.default_rng(0)
    long = np.array([1 + (kind_at(32 * (n % 4), 32 * (n // 4)) == "long") for n in range(16)])[:, None, None]
    for seed, name in enumerate("ab"):
        shifts = rng.uniform(-1.5, 1.5, (16, 1, 1, 2)) @ [1, 1j]
        z = (centred_grid(32) - shifts) * np.exp(2j * np.pi * rng.random((16, 1, 1)))
        radii = rng.uniform(6, 7.5, (16, 1, 1))
        nuclei = np.clip(0.5 + (radii - np.hypot(z.real / long**0.5, z.imag * long**0.5)) / 3, 0, 1)
        nuclei = 0.1 + nuclei * (0.4 + 0.4 * blobs(16, 32, seed=seed)) + rng.normal(0, 0.01, z.shape)
        field = np.block([list(row) for row in nuclei.reshape(4, 4, 32, 32)])
        write_image(Path(f"fields/{name}.png"), as_bytes(field))
    run("measure fields --find 0 -o measurements.csv")
    table = pd.read_csv("measurements.csv", index_col="id")
    truth = pd.Series(map(kind_at, table["x"], table["y"]), table.index, name="label")

    def label(post):
        for row in range(20):
            post("add", name=truth.iloc[row], rows=[row])

    with in_the_page(label):
        run("label fields --find 0 -o label --no-browser --components 20")
    run("predict label/classifier.rotrbm fields -o predictions.csv")

    command = "audit label/classifier.rotrbm fields --sample 16 --no-browser -o"
    truth.to_csv("truth.csv")
    run(f"{command} finished --answers truth.csv")
    drawn = pd.read_csv("finished/sample.csv")["label"]
    with in_the_page(lambda post: post("label", groups=[[drawn[row], [row]] for row in range(12)])):
        run(f"{command} audit", status=1)
    for path in [Path("truth.csv"), *Path().glob("*/.lock")]:
        path.unlink()
    for path in Path("label").glob("*.rotrbm"):
        path.rename(path.with_suffix(".model"))


def command_line():
    expected["label.files"] = np.rint(3900 - 3000 * flowers(16)[0]).astype(np.uint16)
    fields()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(expected, Path())
        cutting_classifiers()
        label_folder()
        audit_folder()
        for name in ("label", "audit"):
            shutil.copytree(name, HERE / name, ignore=shutil.ignore_patterns(".lock"))
    for path in (HERE / "label").glob("*.rotrbm"):
        path.rename(path.with_suffix(".model"))


if __name__ == "__main__":
    shutil.rmtree(HERE, ignore_errors=True)
    HERE.mkdir()
    with small_encoders(), warnings.catch_warnings(action="ignore"):
        command_line()
        (HERE / "found").mkdir()
        with contextlib.chdir(HERE / "found"):
            found_nuclei()
        encoders()
        classifier()
    np.savez_compressed(HERE / "expected.npz", **expected)
