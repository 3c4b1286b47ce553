"""Plates, wells and sites in the paths that screening microscopes write."""

import pandas as pd
import pytest

from rotrbm.tables.wells import locate, well_name, well_position

WELLS = [("B", 2, 3), ("B", 2, 11), ("C", 3, 3), ("C", 3, 11)]
NAMES = ["B03", "B11", "C03", "C11"]


def named(form, **others):
    return [form.format(row=row, r=r, c=c, n=12 * r + c, **others) for row, r, c in WELLS]


@pytest.mark.parametrize(
    ("form", "site"),
    [
        ("TimePoint_1/Assay_{row}{c:02}_s2_w1803B20A8-9AC0-4365-B03E-1308D00CB8ED.tif", 2),
        ("Assay_{row}{c:02}_w1803B20A8-A077-4365-B03F-1308D00CB8ED.tif", None),
        ("mcf-z-stacks-03212011_{row}{c:02}_s2_w1.tif", 2),
        ("{row} - {c:02}(fld 2 wv DAPI - DAPI).tif", 2),
        ("AS_09125_050116030001_{row}{c:02}f02d0.TIF", 2),
        ("P01_{row}{c:02}f02d0.tif", 2),
        ("Assay_{row}{c:02}_T0001F002L01A01Z01C01.tif", 2),
        ("Images/r{r:02}c{c:02}f02p01-ch1sk1fk1fl1.tiff", 2),
        ("{row}{c}--W000{n}--P00002--Z00000--T00000--DAPI.tif", 2),
        ("scan_MMStack_{row}{c}-Site_2.ome.tif", 2),
        ("Well{row}{c:02}_Seq0000.tif", None),
        ("Channel1-{n}-{row}-{c:02}.png", None),
        ("{row}{c}/image.png", None),
    ],
)
def test_the_usual_conventions(form, site):
    found = locate(named(form)).to_dict("list")
    assert found == {"well": NAMES} | ({"site": [site] * 4} if site else {})


@pytest.mark.parametrize(
    "names",
    [
        ["r13c19.tif", "r13c20.tif", "r14c19.tif", "r14c20.tif"],
        ["G1/1.png", "G2/2.png", "S/3.png"],
        ["m1/a.png", "m2/a.png", "f1/a.png", "f2/a.png"],
        ["P01_cell1.png", "P02_cell1.png", "C01_cell1.png", "C02_cell1.png"],
        ["a1.png", "a2.png", "b1.png", "b2.png"],
        ["movie_T01_s1.tif", "movie_T02_s1.tif"],
        ["A01_s1.png", "cat.png", "dog.png"],
        [],
    ],
)
def test_names_that_only_look_like_wells(names):
    assert locate(names).shape == (len(names), 0)


@pytest.mark.parametrize(
    ("form", "parts", "are_plates"),
    [
        ("{part}/{row}{c:02}.png", ["plate1", "plate2"], True),
        ("screen/{part}/TimePoint_1/Assay_{row}{c:02}_s1.tif", ["20586", "20589"], True),
        ("{part}_{row}{c:02}f00d0.tif", ["BR0011", "BR0012"], True),
        ("{part}/Channel1-{n}-{row}-{c:02}.png", ["Monday", "Tuesday"], True),
        ("{part}/{row}{c:02}.png", ["Plate 7"], True),
        ("{part}/{row}{c:02}.png", ["DAPI", "GFP"], False),
        ("{part}/Assay_{row}{c:02}_s1.tif", ["TimePoint_1", "TimePoint_2"], False),
        ("{part}-{n}-{row}-{c:02}.png", ["Channel1", "Channel2"], False),
        ("{part}{n}_{row}{c:02}.png", ["1", "2"], False),
        ("{part}/{row}{c:02}_{part}.png", ["live", "dead"], False),
    ],
)
def test_plates(form, parts, are_plates):
    with pd.option_context("future.infer_string", True):  # whose regular expressions are Arrow's
        found = locate([name for part in parts for name in named(form, part=part)])
    assert found["well"].tolist() == NAMES * len(parts)
    assert list(found.get("plate", [])) == [part for part in parts for _ in WELLS if are_plates]


def test_the_rows_of_a_1536_well_plate():
    wells = ["A01", "P48", "Q01", "Z48", "AA01", "AF48"]
    found = locate([*(f"Assay_{well}_s1.tif" for well in wells), "overview.png"])
    assert found["well"].tolist() == [*wells, ""]
    assert [well_name(text) for text in ("af48", "r32c48", "b - 3", "AG01", "A49")] == [
        *("AF48", "AF48", "B03", "", "")
    ]
    assert well_position("AF48") == (32, 48)


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", ["bbbc013", "jurkat", "kather", "herlev", "fields", "pbc", "mpeg7", "nuclei"]
)
def test_real_names(real_data, folder):
    root = real_data(folder)
    paths = (path for path in root.rglob("*.*") if path.suffix != ".csv")
    found = locate([path.relative_to(root).as_posix() for path in paths])
    assert found.nunique().to_dict() == ({"well": 96} if folder == "bbbc013" else {})
