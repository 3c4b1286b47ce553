"""What 2cd7a45 stored of the nuclei that --find cut out, whose outlines and numbers have changed since.

A nucleus's true class follows from its position, so nothing here depends on the finder's exact outlines.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from released.cases import kind_at

import rotrbm
from rotrbm import InputError
from rotrbm.cli import main
from rotrbm.estimators import with_new_features
from rotrbm.io import ReadingWarning
from rotrbm.labelling.server import App

FOUND = Path(__file__).with_name("v3") / "found"
LABEL = "label fields --find 0 -o label --components 20"
AUDIT = "audit label/classifier.rotrbm fields -o"


@pytest.fixture(scope="module")
def nuclei():
    return rotrbm.open_images(FOUND / "fields", find=0)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command beside the release's files. If it opens a page, ``visit`` sends the page's requests."""
    shutil.copytree(FOUND, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for path in Path("label").glob("*.model"):
        path.rename(path.with_suffix(".rotrbm"))

    def command(line, visit=None, status=0):
        def serve(app, *args, **options):
            def post(action, **body):
                answer = app.test_client().post(f"/api/{action}", json=body, headers={"X-Token": app.token})
                assert answer.status_code == 200, answer.text
                return answer.json

            if visit:
                visit(post)

        monkeypatch.setattr(App, "serve", serve)
        with pytest.raises(SystemExit, match=f"^{status}$"):
            main(line.split())

    return command


def cells(table):
    """The label of each row that has one, by its field and its square of the chessboard."""
    rows = table[table["label"].fillna("") != ""].reset_index()
    return {(row.id[0], row.x // 32, row.y // 32): row.label for row in rows.itertuples()}


def stored(path):
    return cells(pd.read_csv(path))


def n_learned(path):
    return np.sum(~rotrbm.load(path).predictor_["is_copy"])


def test_the_released_ids_now_name_nuclei_of_the_other_class(nuclei):
    for name in ("label/labels.csv", "audit/answers.csv"):
        table = pd.read_csv(FOUND / name)
        named = nuclei.obs.loc[table["id"]]
        assert list(map(kind_at, named["x"], named["y"])) != table["label"].tolist()


def test_a_label_folder_keeps_its_labels_on_their_nuclei_and_can_undo(run, nuclei):
    def look_and_undo(post):
        state = post("labels", version=-1)
        labels = [[*state["classes"], ""][code] for code in state["codes"]]
        assert cells(nuclei.obs.assign(label=labels)) == stored(FOUND / "label/labels.csv")
        post("undo", version=state["version"])

    run(LABEL, look_and_undo)
    assert stored("label/labels.csv").items() < stored(FOUND / "label/labels.csv").items()
    assert len(stored("label/labels.csv")) == n_learned("label/classifier.rotrbm") == 19
    assert Path("label/encoder.rotrbm").read_bytes() == (FOUND / "label/encoder.model").read_bytes()


def test_a_classifier_that_is_built_on_learns_no_nucleus_twice(run):
    run("train label/classifier.rotrbm fields --labels label/labels.csv -o grown.rotrbm")
    assert n_learned("grown.rotrbm") == 20
    shutil.copy("label/classifier.rotrbm", "copy.rotrbm")
    run("label copy.rotrbm fields -o label")
    assert n_learned("label/classifier.rotrbm") == 20
    run("label fields -o label", lambda post: post("label", groups=[["", [0]]]))
    assert n_learned("label/classifier.rotrbm") == 19


def test_nuclei_that_a_classifier_never_learned_replace_none_of_its_examples(nuclei):
    classifier = rotrbm.load(FOUND / "label/classifier.model")
    learned = stored(FOUND / "label/labels.csv")
    is_new = [cell not in learned for cell in cells(nuclei.obs.assign(label="any"))]
    features = classifier.encoder_.transform(nuclei.take(is_new))
    assert with_new_features(classifier, features) is classifier


@pytest.mark.parametrize("name", ["label/labels.csv", "audit/answers.csv"])
def test_a_pages_table_gives_its_labels_to_the_same_nuclei(name):
    assert cells(rotrbm.open_images(FOUND / "fields", find=0, labels=FOUND / name).obs) == stored(
        FOUND / name
    )


def test_an_overlay_paints_the_labels_on_the_same_nuclei(run):
    run("overlay label/labels.csv fields --find 0 --column label -o painted")
    outlines = json.loads(Path("painted/a.geojson").read_text())["features"]
    assert len(outlines) == 16
    for outline in outlines:
        centre = np.mean(outline["geometry"]["coordinates"][0], axis=0)
        assert outline["properties"]["classification"]["name"] == kind_at(*centre)


def test_another_file_with_nuclei_in_the_same_places_gets_no_label(run):
    for path in Path("fields").iterdir():
        with Image.open(path) as image:
            pixels = np.asarray(image)
        Image.fromarray(pixels + 1).save(path)
    with pytest.raises(InputError, match="is of other images than these"):
        rotrbm.open_images("fields", find=0, labels="label/labels.csv")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("predictions.csv", "by their numbers alone"),
        ("finished/sample.csv", "by their numbers alone"),
        ("measurements.csv", "of other objects than they name"),
    ],
)
def test_a_table_that_goes_by_the_old_numbers_is_refused(nuclei, name, words):
    with pytest.raises(InputError, match=words):
        nuclei.join(FOUND / name)


def test_todays_tables_say_where_their_nuclei_are_and_a_typed_one_is_doubted(run, nuclei):
    for command in ("predict", "features", "cluster"):
        run(f"{command} label/classifier.rotrbm fields -o table.csv")
        assert len(nuclei.join("table.csv").obs.columns) > len(nuclei.obs.columns)
    Path("map.csv").write_text("file,drug\na.png,none\nb.png,some\n")
    run("compare label/classifier.rotrbm fields --metadata map.csv --by drug -o compared")
    assert "cluster" in nuclei.join("compared/images.csv").obs
    pd.DataFrame({"id": nuclei.ids, "label": "round"}).to_csv("typed.csv", index=False)
    with pytest.warns(ReadingWarning, match="by their numbers alone"):
        nuclei.join("typed.csv")


def test_an_audits_answers_count_for_their_own_nuclei_in_a_new_sample(run, capsys):
    run(f"{AUDIT} audit --sample 32", status=1)
    assert "The earlier answers are kept" in capsys.readouterr().err
    assert stored("audit/sample.csv") == stored("audit/answers.csv") == stored(FOUND / "audit/answers.csv")

    sample = pd.read_csv("audit/sample.csv")
    sample.assign(label=list(map(kind_at, sample["x"], sample["y"]))).to_csv("audit/sample.csv", index=False)
    run(f"{AUDIT} audit --sample 32 --answers audit/sample.csv")
    assert pd.read_csv("audit/counts.csv")["estimate"].tolist() == [16, 16]
    assert not Path("audit/sample-2.csv").exists()


def test_a_finished_audits_counts_are_kept_when_its_page_is_opened_again(run):
    run(f"{AUDIT} finished --sample 16", status=1)
    for name in ("counts", "sample"):
        assert Path(f"finished/{name}-1.csv").read_bytes() == (FOUND / f"finished/{name}.csv").read_bytes()
