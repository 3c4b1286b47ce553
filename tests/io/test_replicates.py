"""Joining a metadata table to the images."""

import numpy as np
import pytest
from analysis.plates import named

from rotrbm import InputError
from rotrbm.analysis.comparing.replicates import find_replicates
from rotrbm.images import as_image_set
from rotrbm.io import ReadingWarning, open_images

pytestmark = pytest.mark.filterwarnings("error")

FIELDS = ["a.tif", "b.tif", "c.tif", "d.tif"]
CLEAN = "image,well,dose\na.tif,01,low\nb.tif,02,low\nc.tif,03,10 µM\nd.tif,04,10 µM\n"


@pytest.fixture
def joined(tmp_path):
    def join(text, fields=FIELDS, by="dose", unit=None, objects=2):
        (path := tmp_path / "plate.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return find_replicates(named(fields, objects), path, by, unit)

    return join


def design(found):
    """The replicate and the group of each field, in the order of the images."""
    owners = dict.fromkeys(found.of_image[found.of_image >= 0].tolist())
    return [f"{found.table.index[k]}: {found.groups[k]}" for k in owners]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Dose,by hand\nPlate of 3 May\n\n"
        + CLEAN.title().replace("Low", " low ").replace("Μm", "µM")
        + "Total,4\n",
        CLEAN.replace(".tif", "").replace("dose", "Dose (nominal)").replace(",01,", ',="01",'),
        CLEAN + CLEAN,
        "ImageNumber,FileName_DNA,PathName_DNA,Metadata_Well,Metadata_Dose\n"
        "1,d.tif,C:\\raw,04,10 µM\n2,c.tif,C:\\raw,03,10 µM\n"
        "3,b.tif,C:\\raw,02,low\n4,a.tif,C:\\raw,01,low\n",
    ],
)
def test_tables_as_people_save_them(joined, text):
    assert design(joined(text, unit="well")) == ["01: low", "02: low", "03: 10 µM", "04: 10 µM"]


@pytest.mark.parametrize(
    "form",
    ["run_{row}0{column}_s{site}.tif", "{row}{column}/f0{site}.png", "P01_{row}0{column}f0{site}d0.tif"],
)
def test_a_plate_map_finds_the_wells_in_the_names(joined, form):
    fields = [
        form.format(row=row, column=column, site=site) for row in "AF" for column in "12" for site in "12"
    ]
    found = joined("Well,dose\nA1,0\nA02,0\nF01,5\nF02,5\n", fields)
    assert design(found) == ["A01: 0", "A02: 0", "F01: 5", "F02: 5"]
    assert np.bincount(found.of_image).tolist() == [4, 4, 4, 4]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("plate,well,dose", "{},{},{}"),
        ("plate,well,dose,file", "{0},{1},{2},plate{0}/{1}/f.tif"),
        ("plate,well,dose,FileName_DNA,PathName_DNA", "{0},{1},{2},f.tif,D:\\x\\plate{0}\\{1}\\"),
    ],
)
def test_wells_of_two_plates_are_kept_apart(joined, header, row):
    rows = [(1, "A01", "x"), (1, "A02", "y"), (2, "A01", "y"), (2, "A02", "x")]
    text = "\n".join([header, *(row.format(*cells) for cells in rows)])
    found = joined(text, [f"plate{plate}/{well}/f.tif" for plate, well, _ in rows], unit="well")
    assert design(found) == ["1 / A01: x", "1 / A02: y", "2 / A01: y", "2 / A02: x"]


def test_whole_images_are_grouped_by_folder_or_stack_and_else_count_themselves(joined):
    cells = [f"{mouse}/{k}.png" for mouse in ("m1", "m2", "m3", "m4") for k in "ab"]
    expected = ["m1: x", "m2: x", "m3: y", "m4: y"]
    assert design(joined("mouse,dose\nm1,x\nm2,x\nm3,y\nm4,y", cells, objects=0)) == expected
    each = "id,dose\n" + "\n".join(f"{name},{'xy'[name > 'm3']}" for name in cells)
    assert design(joined(each, cells, objects=0)) == expected
    assert (
        joined(CLEAN, [f"{name}#{k}" for name in FIELDS for k in range(3)], objects=0, unit="image").noun
        == "image"
    )
    pages = joined(
        CLEAN.replace("well", "n"), [f"{name}#{k}" for name in FIELDS for k in range(3)], objects=0
    )
    assert (pages.noun, len(pages.groups)) == ("stack", 4)
    assert joined(CLEAN.replace("well", "n"), objects=0).noun == "image"


def test_the_well_is_the_default_replicate_and_else_the_animal(joined):
    fields = [f"f{k}.tif" for k in range(8)]
    text = "image,well,dose\n" + "\n".join(f"f{k}.tif,B{k // 2 + 1:0{k % 2 + 1}},{k // 4}" for k in range(8))
    assert design(joined(text, fields)) == ["B01: 0", "B02: 0", "B03: 1", "B04: 1"]
    mice = joined(text.replace("well", "Mouse ID").replace("B0", "B"), fields)
    assert (mice.noun, len(mice.groups)) == ("mouse", 4)

    fields = [f"{well}_s{site}.tif" for well in ("B02", "B03", "C02", "C03") for site in "12"]
    text = "image,dose\n" + "\n".join(f"{name},{name[0]}" for name in fields)
    assert design(joined(text, fields)) == ["B02: B", "B03: B", "C02: C", "C03: C"]


def test_plates_that_cannot_be_compared_are_refused():
    files = [f"plate{plate}/B0{well}_s1.tif" for plate in "1234" for well in "23"]
    apart = {"file": files, "drug": list("aaaabbbb")}
    with pytest.raises(InputError, match=r"Each plate holds one drug.*--unit plate"):
        find_replicates(named(files), apart, "drug")
    assert design(find_replicates(named(files), apart, "drug", "plate"))[1:3] == ["plate2: a", "plate3: b"]
    with pytest.raises(InputError, match="plate plate4 has no well of the control a"):
        find_replicates(named(files), {"file": files, "drug": list("abababbb")}, "drug", control="a")


def test_a_word_in_two_cases_is_one_group(joined):
    assert len(joined(CLEAN.replace("01,low", "01,Low").replace("03,10 µM", "03,10µM")).levels) == 2


def test_numbers_name_files_and_pages_only_under_a_fitting_heading(joined):
    text = "n,dose,{}\n1,2,4\n2,2,3\n3,10,2\n4,10,1\n"
    found = joined(text.format("image"), [f"00{k}.tif" for k in "1234"])
    assert design(found) == ["001.tif: 10", "002.tif: 10", "003.tif: 2", "004.tif: 2"]
    assert found.levels == ["2", "10"]
    assert design(joined(text.format("page"), [f"s.tif#{k}" for k in "1234"]))[0] == "s.tif#1: 10"
    with pytest.raises(InputError, match="name that column with key_column"):
        joined(text.format("other"), [f"00{k}.tif" for k in "1234"])


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (CLEAN + "lost.tif,05,low", FIELDS, r"matches these rows of .*: lost.tif \(line 6\)\.$"),
        (CLEAN, [*FIELDS, "extra.tif"], "has no row for them: extra.tif.$"),
        (CLEAN + "e.tif,05,NA", [*FIELDS, "e.tif"], "gives no dose for them: e.tif.$"),
        (CLEAN + "e.tif,05,high", [*FIELDS, "e.tif"], r"more than one well: high \(05\)"),
    ],
)
def test_what_is_amiss_is_named(joined, text, fields, message):
    with pytest.warns(ReadingWarning, match=message):
        found = joined(text, fields)
    assert len(found.notes) == 1 and design(found)[:2] == ["01: low", "02: low"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            CLEAN.replace("03", "02"),
            {"unit": "well"},
            "well '02' falls in the groups 10 µM, low.*--unit dose,well",
        ),
        (CLEAN + "a.tif,01,high", {}, "a.tif the dose 'low' on line 2, and 'high' on line 6"),
        (CLEAN.replace("03,10 µM", "03,10 µm"), {}, "both '10 µm' and '10 µM' as dose"),
        (CLEAN, {"by": "drug"}, "no column 'drug'; its columns are image, well, dose"),
        (CLEAN, {"unit": "mouse"}, "no column 'mouse'"),
        (CLEAN.replace("well", "dose"), {}, "2 columns named 'dose'"),
        (CLEAN.replace("10 µM", "low"), {}, "needs two groups"),
        (CLEAN.replace("10 µM", "0,5"), {}, "line 4 has more cells"),
        (CLEAN, {"fields": ["x.tif"]}, "names none of the images"),
        (CLEAN, {"fields": ["p/a.tif", "q/a.tif"]}, "could mean p/a.tif, q/a.tif"),
        ("image,dose\n", {}, "no rows"),
        (
            "id,dose\na.tif#obj1,x\na.tif#obj2,y",
            {"fields": ["a.tif"]},
            "field 'a.tif' falls in the groups x, y",
        ),
    ],
)
def test_what_cannot_be_settled_is_refused(joined, text, options, message):
    with pytest.raises(InputError, match=message):
        joined(text, **options)


def test_several_columns_name_a_replicate_and_only_shared_columns_are_kept(joined):
    text = "image,repeat,site,dose\n" + "\n".join(f"f{k}.tif,{k // 2 % 2},{k % 2},{k // 4}" for k in range(8))
    found = joined(text, [f"f{k}.tif" for k in range(8)], unit="dose,repeat")
    assert found.table.index.tolist() == ["0 / 0", "0 / 1", "1 / 0", "1 / 1"]
    assert {name: "".join(values) for name, values in found.metadata.items()} == {
        "repeat": "0101",
        "dose": "0011",
    }


def test_a_data_frame_describes_the_rows_of_an_array():
    frame = pytest.importorskip("pandas").DataFrame(
        {"id": range(5), "well": list("ppqrs"), "dose": [0, 0, 0, 1, 1]}
    )
    images = as_image_set(np.zeros((5, 2, 2)))
    assert design(find_replicates(images, frame, "dose", "well")) == ["p: 0", "q: 0", "r: 1", "s: 1"]


def test_a_channel_s_file_stands_for_its_image(save, tmp_path):
    for name in "abcd":
        for channel in ("w1", "w2"):
            save(f"in/{name}_{channel}.png", np.eye(8, dtype=np.uint8))
    stack = open_images(tmp_path / "in", channel_files="w1,w2")
    table = {"FileName_DNA": [f"{name}_w2.png" for name in "abcd"], "dose": list("xxyy")}
    found = find_replicates(stack, table, "dose", "field")
    assert design(found) == ["a.png: x", "b.png: x", "c.png: y", "d.png: y"]
