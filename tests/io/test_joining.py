"""Reading a table, and joining it to a table of images."""

import numpy as np
import pandas as pd
import pytest

from rotrbm import InputError
from rotrbm.io import ReadingWarning, open_images
from rotrbm.tables import TableWriter, join, locate, read_table

FIELDS = ["a.tif", "b.tif", "c.tif", "d.tif"]
CLEAN = "image,well,dose\na.tif,01,low\nb.tif,02,low\nc.tif,03,10 µM\nd.tif,04,10 µM\n"
DOSES = ["low", "low", "10 µM", "10 µM"]


def fields(files):
    return locate(files).assign(file=files).set_axis(pd.Index(files, name="id"))


def objects(files):
    obs = fields(files).loc[np.repeat(files, 2)].assign(object=[1, 2] * len(files))
    return obs.set_axis(obs["file"] + "#obj" + obs["object"].astype(str))


@pytest.fixture
def joined(save):
    return lambda text, obs, **options: join(read_table(save("t.csv", text), ["dose"]), obs, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Dose,by hand\nPlate of 3 May\n\n" + CLEAN.replace("low", " low ") + "Total,4\n",
        CLEAN.replace(".tif", "").replace(",01,", ',="01",'),
        CLEAN + CLEAN,
        "ImageNumber,FileName_DNA,PathName_DNA,well,dose\n"
        "1,d.tif,C:\\raw,04,10 µM\n2,c.tif,C:\\raw,03,10 µM\n"
        "3,b.tif,C:\\raw,02,low\n4,a.tif,C:\\raw,01,low\n",
    ],
)
def test_text_tables(joined, text):
    found = joined(text, fields(FIELDS))
    assert (found.by, found.unmatched_rows) == ("file", [])
    assert found.column("dose").tolist() == DOSES
    assert found.column("well").tolist() == ["01", "02", "03", "04"]


@pytest.mark.parametrize("kind", ["dict", "frame", "index", "xlsx", "parquet"])
def test_other_tables(tmp_path, kind):
    columns = {"id": FIELDS, "well": ["01", "02", "03", "04"], "n": [1, None, 3, 4]}
    frame = pd.DataFrame(columns).astype({"n": "Int64"})
    source = {"dict": columns, "frame": frame, "index": frame.set_index("id")}.get(
        kind, tmp_path / f"t.{kind}"
    )
    if kind == "xlsx":
        with pd.ExcelWriter(source) as book:
            pd.DataFrame({"Notes": ["Monday"]}).to_excel(book, sheet_name="About")
            frame.to_excel(book, startrow=2, index=False)
    if kind == "parquet":
        pytest.importorskip("pyarrow")
        frame.to_parquet(source)
    table = read_table(source)
    assert table.to_dict("list") == columns | {"n": ["1", "", "3", "4"]}
    assert table.index[0] == (4 if kind == "xlsx" else 1)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_only_the_features_that_are_asked_for_are_read(tmp_path, suffix):
    pytest.importorskip("pyarrow")
    with TableWriter(path := tmp_path / f"t{suffix}") as writer:
        writer.write(pd.DataFrame({"size": [1.5, 2.5]}, pd.Index(["=a", "b"], name="id")), np.eye(2, 1000))
    assert read_table(path, ["f1"]).to_dict("list") == {
        "id": ["=a", "b"],
        "size": ["1.5", "2.5"],
        "f1": ["0.0", "1.0"],
    }


def test_what_went_unmatched_is_told(joined):
    found = joined(CLEAN + "lost.tif,05,low\nA note\n", objects([*FIELDS, "extra.tif"]))
    assert found.unmatched_rows == ["lost.tif (line 6)"]
    assert found.matched.tolist() == [True] * 8 + [False] * 2


@pytest.mark.parametrize(
    "form",
    ["run_{row}0{column}_s{site}.tif", "{row}{column}/f0{site}.png", "P01_{row}0{column}f0{site}d0.tif"],
)
def test_by_well(joined, form):
    files = [
        form.format(row=row, column=column, site=site) for row in "AF" for column in "12" for site in "12"
    ]
    found = joined("Well,dose\nA1,0\nA02,1\nF01,2\nF02,3\n", objects(files))
    assert (found.by, "".join(found.column("dose"))) == ("well", "0000111122223333")


def test_wells_that_are_also_the_names_of_some_files(joined):
    assert joined("well,dose\nB2,0\nB10,1\n", fields(["B02.png", "B10.png"])).matched.all()
    assert joined("well,dose\n2,0\n1,1\n", fields(["1.png", "2.png"])).column("dose").tolist() == ["1", "0"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("plate,well,dose", "{},{},{}"),
        ("Barcode,well,dose", "Plate {},{},{}"),
        ("plate,well,dose,file", "plate{0},{1},{2},{1}/f.tif"),
        ("plate,well,dose,FileName_DNA,PathName_DNA", "{0},{1},{2},f.tif,D:\\x\\plate{0}\\{1}\\"),
    ],
)
def test_two_plates(joined, header, row):
    rows = [(1, "A01", "x"), (1, "P02", "y"), (2, "A01", "y"), (2, "P02", "x")]
    text = "\n".join([header, *(row.format(*cells) for cells in rows)])
    obs = fields([f"plate{plate}/{well}/f.tif" for plate, well, _ in rows])
    assert "".join(joined(text, obs).column("dose")) == "xyyx"


def test_a_plate_s_folder_tells_apart_files_of_one_name(joined):
    found = joined("plate,file,dose\nBR2,a.tif,x\nBR1,a.tif,y\n", fields(["BR1/a.tif", "BR2/a.tif"]))
    assert found.column("dose").tolist() == ["y", "x"]


def test_by_folder_and_not_by_a_dose_that_looks_like_a_name(joined):
    obs = fields([f"day/{mouse}/{k}.png" for mouse in ("m1", "m2", "m3") for k in "12"])
    found = joined("mouse,dose\nm1,1\nm2,1\nm3,2", obs)
    assert (found.by, "".join(found.column("dose"))) == ("folder", "111122")


def test_objects_and_their_fields(joined):
    text = "id,dose,area\na.tif#obj1,x,5\na.tif#obj2,x,6\nb.tif#pt1,y,7\n"
    found = joined(text, objects(FIELDS[:2]))
    assert (found.column("area").tolist(), found.unmatched_rows) == (
        ["5", "6", "", ""],
        ["b.tif#pt1 (line 4)"],
    )
    with pytest.raises(InputError, match="names none of the images"):
        joined(text, fields(FIELDS[:2]))
    found = joined(text, fields(FIELDS[:2]), whole=True)
    assert list(found.columns()) == ["dose"]
    with pytest.raises(InputError, match="the area '5' on line 2, and '6' on line 3"):
        found.column("area")


def test_a_channel_s_file_stands_for_its_image(joined):
    found = joined(
        "FileName_DNA,dose\nb_w2.png,x\n", fields(["a.png", "b.png"]), aliases={"b_w2.png": "b.png"}
    )
    assert found.column("dose").tolist() == ["", "x"]


def test_an_image_set_takes_a_table_s_columns(save, tmp_path):
    for well in ("B02", "B03", "B04"):
        for channel in ("w1", "w2"):
            save(f"in/{well}_s1_{channel}.png", np.eye(8, dtype=np.uint8))
    images = open_images(tmp_path / "in", channel_files="w1,w2")
    text = "well;drug;dose;batch;n\nb2;DMSO;0;01;1\nb3;taxol;0,5;02;2\nb4;taxol;;02;3\n"
    obs = images.join(save("map.csv", text)).obs
    assert obs[["well", "drug", "batch", "n"]].to_numpy().tolist() == [
        ["B02", "DMSO", "01", 1],
        ["B03", "taxol", "02", 2],
        ["B04", "taxol", "02", 3],
    ]
    np.testing.assert_array_equal(obs["dose"], [0, 0.5, np.nan])
    assert "drug" not in images.obs
    with pytest.warns(ReadingWarning, match=r"no row for images of B02_s1\.png, B04_s1\.png"):
        assert images.join({"file": ["B03_s1_w2.png"], "label": [7]}).labels.tolist() == ["", "7", ""]


@pytest.fixture
def folder(save, tmp_path):
    def write(*names):
        for name in names:
            save(f"in/{name}", np.eye(8, dtype=np.uint8))
        return tmp_path / "in"

    return write


@pytest.mark.parametrize(
    ("files", "text", "key"),
    [
        (["1.png", "2.png"], "count,galaxy,label\n1,2,q\n2,1,p\n", "Galaxy"),
        (["1.png", "2.png"], "2,q\n1,p\n", "1"),
        (["1.png", "2.png"], "id,Datei,label\n1,2.png,q\n2,1.png,p\n", "Datei"),
        (["a.png", "b.png"], "nearest,query,label\na.png,b.png,q\nb.png,a.png,p\n", "query"),
        (["x/1/a.png", "x/2/a.png"], "group,mouse,label\nx,2,q\nx,1,p\n", "mouse"),
        (["B02_s1.png", "B03_s1.png"], "Title\nposition,label\nb3,q\nb2,p\n", "picture, position"),
        (["B02/f.png", "B03/f.png"], "well,file,label\nB3,f.png,q\nB2,f.png,p\n", "well"),
    ],
)
def test_a_key_that_is_not_plain_is_asked_for(folder, save, files, text, key):
    source, table = folder(*files), save("t.csv", text)
    with pytest.raises(InputError, match="--key-column"):
        open_images(source, labels=table)
    assert open_images(source, labels=table, key_column=key).labels.tolist() == ["p", "q"]
    if "label" in text:
        assert open_images(source).join(table, key_column=key).labels.tolist() == ["p", "q"]


def test_a_named_key_is_the_only_one_that_is_tried(folder):
    images = open_images(folder("a.png", "b.png"))
    table = {"id": ["a.png", "b.png"], "partner": ["b", "a"], "label": ["p", "q"]}
    assert images.join(table).labels.tolist() == ["p", "q"]
    assert images.join(table, key_column="partner").labels.tolist() == ["q", "p"]
    with pytest.raises(InputError, match="names none of the images"):
        images.join(table, key_column="label")
    with pytest.raises(InputError, match="no column 'partnre', but id, partner, label"):
        images.join(table, key_column="partnre")


def test_a_named_key_numbers_the_pages_of_a_stack(save):
    stack = save("s.npy", np.zeros((5, 8, 8)))
    images = open_images(stack, labels=save("t.csv", "2,p\n0,q\n"), key_column=1)
    assert images.labels.tolist() == ["q", "", "p", "", ""]


def test_points_and_metadata_each_have_a_key(folder, save):
    source = folder("7/1.png", "8/2.png")
    points = save("p.csv", "picture,x,y,sort\n2,3,3,q\n1,4,4,p\n")
    with pytest.raises(InputError, match="--key-column"):
        open_images(source, points=points, box=3)
    spots = open_images(source, points=points, box=3, labels=points, key_column="picture,mouse")
    obs = spots.join({"mouse": [8, 7], "dose": [5, 0]}).obs
    assert obs[["x", "label", "dose"]].to_numpy().tolist() == [[4, "p", 0], [3, "q", 5]]
