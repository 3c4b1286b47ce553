"""Plate maps in the layouts that laboratories keep them in."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rotrbm import InputError
from rotrbm.images.groups import find_groups
from rotrbm.io import open_images
from rotrbm.tables import join, locate, read_table

WELLS = ["B02", "B03", "B04", "C02", "C03", "C04"]
DRUGS = ["DMSO", "taxol", "taxol", "DMSO", "colchicine", "colchicine"]
DOSES = ["0", "1", "10", "0", "2", "20"]
DRUG_GRID = [["", 2, 3, 4], ["B", *DRUGS[:3]], ["C", *DRUGS[3:]]]
DOSE_GRID = [["", 2, 3, 4], ["B", 0, 1, 10], ["C", 0, 2, 20]]
LIST = [["Well", "drug", "dose"], *zip(WELLS, DRUGS, DOSES, strict=True)]


def cornered(name, grid):
    return [[name, *grid[0][1:]], *grid[1:]]


def obs_of(form, plates=("",)):
    files = [form.format(plate=plate, well=well) for plate in plates for well in WELLS]
    return locate(files).assign(file=files).set_axis(files)


@pytest.fixture
def workbook(tmp_path):
    def write(sheets, merged=()):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "map.xlsx")
        return tmp_path / "map.xlsx"

    return write


def assert_right(path, expected=()):
    found = join(read_table(path, expected), obs_of("Assay_{well}_s1.tif"))
    assert (found.by, found.unmatched_rows) == ("well", [])
    assert found.column("drug").tolist() == DRUGS
    assert found.column("dose").tolist() == DOSES


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        LIST,
        [["Row", "Column", "drug", "dose"], *([well[0], int(well[1:]), *rest] for well, *rest in LIST[1:])],
        [["Plate of Monday"], ["row", "col", "drug", "dose"]]
        + [["ABC".index(well[0]) + 1, well[1:], *rest] for well, *rest in LIST[1:]],
        [*cornered("drug", DRUG_GRID), [], *cornered("dose", DOSE_GRID)],
        [*cornered("drug", DRUG_GRID), *cornered("dose", DOSE_GRID)],
        [["Plate of Monday"], [], ["drug"], *DRUG_GRID, [], ["dose:"], *cornered("Row", DOSE_GRID)],
        [["", "drug", "", "", "", "", "dose"]]
        + [[*left, "", *right] for left, right in zip(DRUG_GRID, DOSE_GRID, strict=True)],
    ],
)
def test_layouts(save, workbook, kind, rows):
    text = "\n".join(",".join(map(str, row)) for row in rows)
    path = save("map.csv", text) if kind == "csv" else workbook({"Sheet1": rows})
    assert_right(path)
    assert_right(path, ["drug"])


def test_a_sheet_for_each_variable(workbook):
    sheets = {"Notes": [["Name", "Ada"]], "dose": [["Experiment 12"], *DOSE_GRID], "drug": DRUG_GRID}
    assert_right(workbook(sheets, merged=["C2:D2"]))
    merged = [DRUG_GRID[0], ["B", "DMSO", "taxol"], ["C", None, "colchicine"]]
    assert_right(workbook({"dose": DOSE_GRID, "drug": merged}, merged=["B2:B3", "C2:D2", "C3:D3"]))


def test_each_cell_of_a_workbook_keeps_its_own_value(workbook):
    values = [True, 1, 0, False, 2.0, "#DIV/0!"]
    table = read_table(workbook({"Wells": [["well", "flag"], *zip(WELLS, values, strict=True)]}))
    assert table["flag"].tolist() == ["True", "1", "0", "False", "2", ""]


@pytest.mark.parametrize(
    ("saved", "is_computed", "expected"),
    [
        ("><f>B2/2</f><v/>", False, None),  # as openpyxl writes it
        ("><f>B2/2</f><v>0</v>", False, None),  # as XlsxWriter does
        ("><f>B2/2</f>", True, None),
        ("><f>B2/2</f><v>5</v>", True, "5"),
        ("><f>B2*0</f><v>0</v>", True, "0"),
        (' t="str"><f>""</f><v></v>', True, ""),
    ],
)
def test_a_formula_needs_its_value(workbook, saved, is_computed, expected):
    path = workbook({"Wells": [["well", "dose"], ["B02", 10], ["B03", "=B2/2"]]})
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            text = re.sub(r"><f>B2/2</f>.*?(?=</c>)", saved, text)
            archive.writestr(name, text.replace('fullCalcOnLoad="1"', "") if is_computed else text)
    if expected is None:
        with pytest.raises(InputError, match="formulas without values, in Wells!B3;"):
            read_table(path)
    else:
        assert read_table(path)["dose"].tolist() == ["10", expected]


def test_a_list_of_wells_comes_before_its_picture(workbook):
    assert_right(workbook({"Layout": DRUG_GRID, "Wells": LIST}), ["dose"])


@pytest.mark.parametrize("layout", ["grids", "blocks", "lists", "barcodes"])
def test_a_sheet_or_block_for_each_plate(workbook, layout):
    other = [DRUG_GRID[0], ["B", *"ppp"], ["C", *"qqq"]]
    plates = ["BR01", "BR02"] if layout == "barcodes" else ["plate1", "plate2"]
    sheets = {
        "grids": {"Plate 1": DRUG_GRID, "Plate 2": other},
        "blocks": {"Sheet1": [["Plate 1"], *DRUG_GRID, ["Plate 2"], *other]},
        "lists": {"Plate 1": LIST, "Plate 2": [LIST[0], *zip(WELLS, "pppqqq", DOSES, strict=True)]},
        "barcodes": {"BR01": cornered("drug", DRUG_GRID), "BR02": cornered("drug", other)},
    }
    found = join(read_table(workbook(sheets[layout]), ["drug"]), obs_of("{plate}/{well}.png", plates))
    assert found.column("drug").tolist() == [*DRUGS, *"pppqqq"]


def test_one_map_describes_every_plate_and_the_plates_stay_apart():
    obs = obs_of("{plate}/{well}.png", ["plate1", "plate2"])
    found = join(read_table({"well": WELLS, "drug": DRUGS}), obs)
    assert found.column("drug").tolist() == DRUGS * 2
    assert len(obs[["plate", "well"]].drop_duplicates()) == 12


def test_maps_that_cannot_be_settled(workbook):
    with pytest.raises(InputError, match="several grids under one name"):
        read_table(workbook({"Sheet1": DRUG_GRID + DOSE_GRID}))
    with pytest.raises(InputError, match=r"several sheets that could be the table \(old, new\)"):
        read_table(workbook({"old": [row[:2] for row in LIST], "new": LIST}))
    table = read_table({"plate": list("xxxyyy"), "well": WELLS, "drug": DRUGS})
    with pytest.raises(InputError, match=r"several plates \(x, y\).*name none of them"):
        join(table, obs_of("{plate}/{well}.png", ["plate1", "plate2"]))


def test_the_rows_and_columns_of_tiles_are_no_wells():
    assert "well" not in read_table({"image": ["a.png", "b.png"], "row": [1, 1], "col": [1, 2]})


@pytest.mark.parametrize(
    "rows", [DRUG_GRID, [["Row", "Column", "drug"], *((w[0], w[1:], d) for w, d, _ in LIST[1:])]]
)
def test_wells_as_labels_keep_their_fields_in_one_fold(save, tmp_path, workbook, rows):
    for well in WELLS:
        for site in "12":
            save(f"in/{well}_s{site}.png", np.eye(8, dtype=np.uint8))
    images = open_images(tmp_path / "in", labels=workbook({"Sheet1": rows}))
    assert images.labels.tolist() == np.repeat(DRUGS, 2).tolist()
    assert find_groups(None, images, None, images.labels).names.tolist() == np.repeat(WELLS, 2).tolist()


@pytest.mark.slow
def test_the_map_of_a_public_screen(real_data):
    folder = real_data("bbbc013")
    obs = open_images(folder / "images", channel_files="Channel1,Channel2").join(folder / "platemap.csv").obs
    rows = pd.read_csv(folder / "platemap.csv")
    assert obs["well"].tolist() == [f"{row}{column:02}" for row, column in rows[["Row", "Column"]].to_numpy()]
    assert (
        obs[["Concentration", "Role"]].to_numpy().tolist()
        == rows[["Concentration", "Role"]].to_numpy().tolist()
    )
