import csv
import io

import numpy as np
import pytest

from rotrbm import InputError
from rotrbm.io import ReadingWarning, open_images
from rotrbm.tables import read_table

BLANK = np.zeros((8, 8), np.uint8)


@pytest.fixture
def labelled_by(save, tmp_path):
    for name in ("0042.png", "a/café.png", "a/x.png", "b/x.png"):
        save(f"in/{name}", BLANK)
    return lambda table, **options: open_images(
        tmp_path / "in", labels=save("t.csv", table), **options
    ).labels.tolist()


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        (None, ["cat", "dog"]),
        ("parent", ["day1", "dog"]),
        ("prefix", ["sea-snake", "Bone"]),
        (r"[-_](\d+)\.", ["1", "20"]),
    ],
)
def test_labels_from_names(save, tmp_path, how, expected):
    save("wrapper/cat/day1/sea-snake-1.png", BLANK)
    save("wrapper/dog/Bone_20.png", BLANK)
    assert open_images(tmp_path, labels=how).labels.tolist() == expected
    assert open_images(tmp_path, labels="none").labels is None
    assert open_images(tmp_path / "wrapper/dog").labels is None


PLAIN = 'id,label\n0042.png,"larva, early"\na/café.png,Rädertier\nb/x.png,none\n'


@pytest.mark.parametrize(
    "table",
    [
        PLAIN,
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("\n", "\r"),
        PLAIN.partition("\n")[2],
        PLAIN + "a/x.png,NA\n\nTotal,3\nExported on Monday\n",
        "\ufeffsep=;\r\nMy labels;\r\n;\r\nDatei;Sorte\r\n"
        "42;larva, early\r\nCAFÉ; Rädertier \r\nb\\x.png;none\r\n",
        "Class\tScore\tFile name\n"
        "larva, early\t1\t/old/in/0042.png\nRädertier\t2\tcafe\u0301.png\nnone\t3\t./b/x.png",
        ',file,sort,Remarks\n0,0042.png,"larva, early",\n1,café.png,Rädertier,sure\n2,b/x,none,\n',
    ],
)
def test_tables_as_spreadsheets_save_them(labelled_by, table):
    assert labelled_by(table) == ["larva, early", "Rädertier", "", "none"]


@pytest.mark.parametrize("seed", range(40))
def test_any_dialect_gives_the_same_labels(labelled_by, seed):
    rng = np.random.default_rng(seed)

    def either(*choices):
        return choices[rng.integers(len(choices))]

    words = ["larva, early", "a;b", "Rädertier", "007", '5" disc', "=1+1", "G2 M", "1,5"]
    expected = rng.choice(words, 4).tolist()
    missing = rng.integers(4)
    rows = [[either("id", "File name", "image"), either("label", "Class"), "score"]]
    for k in rng.permutation(4):
        name = ("0042.png", "a/café.png", "a/x.png", "b/x.png")[k]
        spelt = either(name, name.removesuffix(".png"), name.replace("/", "\\"), f"./{name}", name.upper())
        rows.append([spelt, either("", "NA") if k == missing else expected[k], str(rng.integers(9))])
    expected[missing], text = "", io.StringIO()
    dialect = {"delimiter": either(*",;\t|"), "quoting": either(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)}
    csv.writer(text, lineterminator=either("\n", "\r\n"), **dialect).writerows(
        [*either([], [["Labels of Monday"], []]), *np.array(rows)[:, rng.permutation(3)], *either([], [[]])]
    )
    assert labelled_by(text.getvalue().encode(either("utf-8", "utf-8-sig", "utf-16"))) == expected


def test_what_looks_wrong_in_a_table_is_pointed_out(labelled_by):
    with pytest.warns(ReadingWarning, match=r"1 of the rows.*match no image: gone\.png"):
        assert labelled_by("gone.png,p\na/x.png,q\n") == ["", "", "q", ""]


def test_labels_that_look_the_same_are_one(labelled_by):
    assert labelled_by("a/x.png,1 µM\nb/x.png,1  μM\n") == ["", "", "1 µM", "1 µM"]
    assert labelled_by("0042.png,Cell.\na/x.png,cell\nb/x.png,cell\n") == ["cell", "", "cell", "cell"]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("mac-roman", ["allongée", "sphérique"]),
        ("cp1251", ["живая", "мёртвая"]),
        ("cp1252", ["allongée", "sphérique"]),
        ("cp1252", ["Rädertier", "10 µM"]),
    ],
)
def test_encodings_of_excel(save, tmp_path, encoding, words):
    for number in range(8):
        save(f"in/cell{number}.png", BLANK)
    text = "id,label\r\n" + "".join(f"cell{number}.png,{words[number % 2]}\r\n" for number in range(8))
    table = save("t.csv", text.encode(encoding))
    assert open_images(tmp_path / "in", labels=table).labels.tolist() == words * 4


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["allongée", "größer", "célula", "año", "10 µM", "37 °C"])
def test_one_accented_word_among_many_codes(save, encoding, word):
    codes = np.random.default_rng(0).integers(2**62, size=60)
    rows = [f"{code:x}.png;x" for code in codes]
    table = save("t.csv", "\r\n".join(["id;label", *rows, f"last.png;{word}"]).encode(encoding))
    assert read_table(table, ["label"])["label"].iloc[-1] == word


def test_an_encoding_can_be_given(labelled_by):
    table = "id,label\na/x.png,żółty\n".encode("cp1250")
    assert labelled_by(table, encoding="cp1250") == ["", "", "żółty", ""]
    for wrong, words in (("polish", "polish.* is no encoding"), ("utf-8", "not text in utf-8.*--encoding")):
        with pytest.raises(InputError, match=words):
            labelled_by(table, encoding=wrong)


def test_ecotaxa_s_row_of_types(labelled_by):
    table = "img_file_name\tobject_id\tobject_annotation_category\tobject_depth\n[t]\t[t]\t[t]\t[f]\n"
    table += "a/x.png\thaul_1\tegg\t5\n"
    assert labelled_by(table) == labelled_by(table, label_column="object_annotation_category")
    assert labelled_by(table) == ["", "", "egg", ""]


@pytest.fixture
def cells_labelled_by(save):
    """Four cells in a row, at x = 10, 30, 50 and 70, which the mask numbers in the given order."""

    def read(table, numbers=(1, 2, 3, 4), **options):
        mask = np.zeros((20, 80), np.uint8)
        for x, number in zip((10, 30, 50, 70), numbers, strict=True):
            mask[8:13, x - 2 : x + 3] = number
        image = save("a.png", (mask > 0) * np.uint8(200))
        return open_images(image, masks=save("m.png", mask), labels=save("t.csv", table), **options).labels

    return read


@pytest.mark.parametrize("scale", [1, 0.325])
@pytest.mark.parametrize("numbers", [(4, 3, 2, 1), (1, 2, 4, 3)])
def test_labels_do_not_go_to_other_cells_after_renumbering(cells_labelled_by, scale, numbers):
    rows = (f"a.png#obj{k + 1},{'pqrs'[k]},{(11 + 20 * k) * scale},{11 * scale}\n" for k in range(4))
    table = "id,label,x,y\n" + "".join(rows)
    assert "".join(cells_labelled_by(table)) == "pqrs"
    with pytest.raises(InputError, match=r"t\.csv does not fit the masks.*other objects"):
        cells_labelled_by(table, numbers)


def test_a_label_for_an_object_that_is_gone_shows_other_masks(cells_labelled_by):
    table = "id,label\na.png#obj1,p\na.png#obj4,q\n"
    with pytest.raises(InputError, match=r"line 3 is of an object that .* does not have"):
        cells_labelled_by(table, (1, 2, 3, 0))


def test_positions_are_not_labels_of_a_whole_field(cells_labelled_by):
    with pytest.raises(InputError, match="positions but not the numbers of objects"):
        cells_labelled_by("image,x,y,label\na.png,10,10,mitotic\na.png,50,10,mitotic\n")
    stage = "image,object,x,y,label\na.png,1,5000,300,p\na.png,2,5000,300,q\n"
    assert cells_labelled_by(stage).tolist() == ["p", "q", "", ""]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("id,label\nx.png,p\n", "line 2.*a/x.png, b/x.png"),
        ("id,label\na/x.png,p\na/x.png,q\n", "'p' on line 2, and 'q' on line 3"),
        ("a/x.png,ura3\nb/x.png,URA3\n", "'ura3' and 'URA3'; spell them alike"),
        ("id,label\nnope,a\ngone,b\n", "names none of the images"),
        ("id,label\nnope.png,p\n", "names none of the images"),
        ("id,genus,site\na/x.png,p,q\n", "genus, site.*--label-column"),
        ("id,date\na/x.png,2024-01-02\n", "gives no labels"),
        ("id,label\na/x.png,larva, early\n", "more cells than the header"),
        ('id,label\na/x.png,"p\nb/x.png,q\n', "quotation mark"),
        (b"PK\x03\x04", "save it as CSV"),
        ("", "is empty"),
    ],
)
def test_tables_that_cannot_be_trusted(labelled_by, table, words):
    with pytest.raises(InputError, match=words):
        labelled_by(table)


def test_label_column(labelled_by):
    assert labelled_by("id,label,Site\na/x.png,p,q\n", label_column="site") == ["", "", "q", ""]


def test_numbered_files_are_not_confused_with_a_running_count(save, tmp_path):
    for number in range(3):
        save(f"in/{number}.png", BLANK)
    table = save("t.csv", ",label,image\n0,1,2\n1,2,0\n2,0,1\n")
    assert open_images(tmp_path / "in", labels=table).labels.tolist() == ["2", "0", "1"]


def test_labels_of_pages_and_objects(save):
    stack = save("s.npy", np.zeros((5, 8, 8)))
    for table in ("id,label\ns.npy#3,p\n", "index,label\n3,p\n", "file,page,label\ns.npy,3,p\n"):
        assert open_images(stack, labels=save("t.csv", table)).labels.tolist() == ["", "", "", "p", ""]
    assert open_images(stack, labels=save("y.npy", np.arange(8, 13))).labels.tolist() == [
        "8",
        "9",
        "10",
        "11",
        "12",
    ]
    with pytest.raises(InputError, match="one label an image"):
        open_images(stack, labels=save("y.npy", np.arange(4)))
    image, mask = save("a.png", BLANK), save("m.png", np.diag(np.uint8([0, 2, 0, 0, 5, 0, 0, 0])))
    for table in ("id,label\na.png#obj5,p\n", "image,ObjectNumber,class\na.png,5,p\n", "object,class\n5,p\n"):
        assert open_images(image, masks=mask, labels=save("t.csv", table)).labels.tolist() == ["", "p"]


@pytest.mark.slow
def test_mnist_with_its_label_file(real_data):
    folder = real_data("mnist")
    stack = open_images(folder / "t10k-images-idx3-ubyte.gz", labels=folder / "t10k-labels-idx1-ubyte.gz")
    assert (stack.shape, stack.labels[:4].tolist()) == ((10_000, 28, 28), ["7", "2", "1", "0"])


@pytest.mark.parametrize("how", ["lables.csv", "(", r"(\d{9})"])
def test_labels_that_mean_nothing(save, how):
    with pytest.raises(InputError, match="--labels"):
        open_images(save("a.png", BLANK), labels=how)
