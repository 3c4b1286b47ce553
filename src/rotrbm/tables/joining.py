"""The one join of a table to images: by file name or id, by well, or by folder."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .._errors import InputError
from .._messages import option, some, warn
from ..formats import File, fold, without_suffix
from .coordinates import positions_in
from .reading import (
    IMAGE_HEADINGS,
    LABEL_HEADINGS,
    PLATE_HEADINGS,
    REMARK_HEADINGS,
    SUMMARY_HEADINGS,
    WELL_HEADINGS,
    cells_past_header,
    headed,
    table_name,
)
from .text import heading, plain_heading
from .wells import find_mentions, locate, well_name

OBJECT_HEADINGS = ("object", "objectnumber", "objectid", "obj")
_FOLDER_HEADINGS = ("folder", "directory", "dir")
_ID = re.compile(
    r"(?P<name>.*?)(?P<suffix>(#(?P<page>\d{1,15}))?(#(obj|pt|tile)(?P<object>\d{1,15}))?)", re.DOTALL
)
_WHOLE_NUMBER = re.compile(r"(\d{1,18})(?:[.,]0+)?")
_NUMBER = re.compile(r"[+-]?\d*([.,]\d+)?(e[+-]?\d+)?")
_TRIAL_CELLS = 200
_POSITION_TOLERANCE = 3  # pixels, for programs that count from 1 or find centres otherwise
_FAR = 1e7
_PARTS = ["page", "object"]
# In place of the page or the object that a row names: all of them, no number, or an id that no image has.
_ALL = -1
_NONE = -2
_ABSENT = 2**62


class NoMatchError(InputError):
    """A table that describes none of the images."""


def aliases_in(files: Iterable[File]) -> dict[str, str]:
    """From the name of each channel's file, and the number of each array of a list, to that of its image."""
    aliases: dict[str, str] = {}
    for file in files:
        aliases |= {member.name: file.name for member in file.members if member is not file}
        if file.number is not None:
            aliases[str(file.number)] = file.name
    return aliases


class Names:
    """Finds the files that a cell names: by path or by name, with or without the suffix, in any case."""

    def __init__(self, files: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self.files = list(dict.fromkeys(files))
        own = {name: number for number, name in enumerate(self.files)}
        self._exact = {alias: own[name] for alias, name in (aliases or {}).items() if name in own} | own

    def find(self, cell: str) -> list[int]:
        """The numbers of the files, which are several if the name is ambiguous."""
        if cell in self._exact:
            return [self._exact[cell]]
        name = fold(cell)
        paths, endings = self._forms
        found = paths.get(name) or endings.get(name)
        if not found and (digits := _WHOLE_NUMBER.fullmatch(name)):  # a spreadsheet turns 0042 into 42
            found = endings.get(int(digits[1]))
        while not found and "/" in name:  # a path from further up, or from another computer
            name = name.partition("/")[2]
            found = paths.get(name)
        return list(found or ())

    def split(self, cell: str) -> tuple[list[int], re.Match[str] | None]:
        """The files that a name or an id stands for, and the parts of the id if it is one."""
        if "#" not in cell or cell in self._exact:
            return self.find(cell), None
        parts = _ID.fullmatch(cell)
        assert parts is not None
        if parts["suffix"] and (files := self.find(parts["name"])):
            return files, parts
        return self.find(cell), None

    def __contains__(self, cell: str) -> bool:
        return bool(self.split(cell)[0])

    @cached_property
    def _forms(self) -> tuple[dict[str, dict[int, None]], dict[str | int, dict[int, None]]]:
        """The files of each whole path, and of each ending of a path or number that a file is named by."""
        paths: dict[str, dict[int, None]] = defaultdict(dict)
        endings: dict[str | int, dict[int, None]] = defaultdict(dict)
        for name, number in self._exact.items():
            path = fold(name)
            stem = without_suffix(path)
            for form in (path, stem):
                paths[form][number] = None
                for slash in re.finditer("/", form):
                    endings[form[slash.end() :]][number] = None
            if (base := stem.rpartition("/")[2]).isdecimal():
                endings[int(base)][number] = None
        return paths, endings


@dataclass(frozen=True, eq=False)
class Join:
    """Which rows of a table describe which images.

    Rows and images are linked through targets, such as a file, one of its objects or a well, so that many
    rows for one field of many objects take no more room than the rows and the objects do.
    """

    table: pd.DataFrame
    #: The ids of the images.
    index: pd.Index
    #: "file", "well" or "folder", and the heading of the column that names those.
    by: str
    key: str
    #: The ``line`` and the ``target`` of each row that matches, and the ``target`` of each ``image``.
    links: pd.DataFrame
    members: pd.DataFrame

    @property
    def matched(self) -> np.ndarray:
        """For each image, whether a row describes it."""
        return np.bincount(self.members["image"], minlength=len(self.index)) > 0

    @property
    def rows(self) -> pd.DataFrame:
        """The rows that describe an image."""
        return self.table[self.table.index.isin(self.links["line"])]

    @property
    def strangers(self) -> pd.DataFrame:
        """The rows that describe no image, and are not totals, notes or a row of units under the header."""
        others = self.table.drop(self.rows.index)
        is_total = others.iloc[:, 0].map(heading).isin(SUMMARY_HEADINGS)
        is_units = others[self.key].eq("") & (others.index == self.table.index[0])
        return others[others.ne("").sum(axis=1).gt(1) & ~is_total & ~is_units]

    @property
    def unmatched_rows(self) -> list[str]:
        """The `strangers` as a message names them."""
        return [f"{cell} (line {line})".lstrip() for line, cell in self.strangers[self.key].items()]

    def warn_of(self, strangers: pd.DataFrame) -> None:
        """Point out rows that match no image."""
        if len(strangers):
            cells = [cell or f"line {line}" for line, cell in strangers[self.key].drop_duplicates().items()]
            warn(f"{len(strangers):,} of the rows of {table_name(self.table)} match no image: {some(cells)}.")

    def column(self, name: str) -> pd.Series:
        """Each image's value in a column, or "". Two rows that disagree about an image are refused."""
        self._check_widths()
        values = self._values(name)
        if len(second := values[values.duplicated("image")]):
            first = values[values["image"] == second["image"].iloc[0]].iloc[0]
            other = values[values["image"] == first["image"]].iloc[1]
            raise InputError(
                f"{table_name(self.table)} gives {self.table.at[other['line'], self.key]} the {name} "
                f"{first['value']!r} on line {first['line']}, and {other['value']!r} "
                f"on line {other['line']}; keep one."
            )
        return self._aligned(values).rename(name)

    def columns(self) -> pd.DataFrame:
        """Each image's values in all the columns in which no two rows disagree about an image."""
        self._check_widths()
        columns = {}
        for name in filter(heading, self.table):
            values = self._values(name)
            if values["image"].is_unique:
                columns[name] = self._aligned(values)
        return pd.DataFrame(columns, self.index)

    def _values(self, name: str) -> pd.DataFrame:
        """Each ``value`` that an ``image`` is given, with the first ``line`` that gives it."""
        given = self.links.assign(value=self.table[name].loc[self.links["line"]].to_numpy())
        given = given[given["value"] != ""].drop_duplicates(["target", "value"])
        given = given.groupby("target").head(2)  # two are enough to show a disagreement
        values = given.merge(self.members, on="target").sort_values("line", kind="stable")
        return values.drop_duplicates(["image", "value"])

    def _aligned(self, values: pd.DataFrame) -> pd.Series:
        column = np.full(len(self.index), "", object)
        column[values["image"].to_numpy()] = values["value"].to_numpy()
        return pd.Series(column, self.index, dtype=object)

    def _check_widths(self) -> None:
        """A value that holds the separator moves the later ones, which is harmless only in a last remark."""
        past = cells_past_header(self.rows)
        last = [name for name in self.table.columns if heading(name)][-1:]
        if past.ne("").any() and not headed(self.table[last], REMARK_HEADINGS):
            raise InputError(
                f"{table_name(self.table)}, line {past.ne('').idxmax()} has more cells than the header; "
                "name every column, and put quotation marks round a value that holds the separator."
            )


class _Keys(NamedTuple):
    """What a table's rows and the images have in common: a ``place``, and perhaps a page and an object."""

    by: str
    column: str
    rows: pd.DataFrame  # indexed by line; a row may stand for several places
    places: pd.DataFrame  # each ``image`` with its ``place``; it may lie in several folders


def join(
    table: pd.DataFrame,
    obs: pd.DataFrame,
    *,
    aliases: Mapping[str, str] | None = None,
    whole: bool = False,
    complete: bool = False,
) -> Join:
    """Match the rows of a table to images: by file names if a column has them, or by wells, or by folders.

    Parameters
    ----------
    table : DataFrame
        From `read_table`. If its key column was named there, no other is tried.
    obs : DataFrame
        A row for each image, with ``file``, and perhaps ``page``, ``object``, ``well`` and ``plate``.
    aliases : dict of str to str, optional
        The file in ``obs`` that each channel's own file is a part of.
    whole : bool, default=False
        If ``obs`` has no pages or no objects, a row that names one describes the whole that holds it.
    complete : bool, default=False
        ``obs`` has every object of its files, so a row for any other shows that the table is of other masks.
    """
    names = Names(obs["file"], aliases)
    named = table.attrs.get("key")
    columns = table if named is None else table[[named]]
    key = _file_column(columns, obs, names)
    if key is None:
        keys = _by_well(table, columns, obs) or _by_folder(table, columns, obs, names)
    else:
        keys = _by_file(table, obs, names, key, whole)
    if keys is not None:
        links, members = _link(keys, obs)
        if len(links):
            joined = Join(table, obs.index, keys.by, keys.column, links, members)
            if keys.by == "file" and "object" in obs:
                _check_objects(joined, obs, keys.rows, complete)
            return joined
    example = some(list(filter(None, columns.iloc[len(table) // 2])), limit=6)
    raise NoMatchError(
        f"{table_name(table)} names none of the images: its names and values are like {example!r}, and "
        f"theirs like {str(obs.index[0])!r}; give it a column of ids, file names, wells or folders, or "
        f"name that column with {option('key_column')}."
    )


def _check_objects(joined: Join, obs: pd.DataFrame, rows: pd.DataFrame, complete: bool) -> None:
    """Refuse a table that numbers the objects otherwise than the masks do, as after segmenting again."""
    name = table_name(joined.table)
    cure = "give the masks or points that the table was made with"
    numbered = rows.index[rows["place"].ge(0) & rows["object"].gt(0)]
    absent = numbered[~numbered.isin(joined.links["line"])]
    if complete and len(absent):
        raise InputError(
            f"{name}, line {absent[0]} is of an object that {joined.table.at[absent[0], joined.key]} does "
            f"not have, so the others may be numbered differently too; {cure}, or remove the row."
        )

    pairs = joined.links[joined.links["line"].isin(numbered)].merge(joined.members, on="target")
    positions = positions_in(joined.table.loc[pairs["line"]]) if len(pairs) and "x" in obs else None
    if positions is None:
        return
    given = ~np.isnan(positions[:, 0])
    pairs = pairs[given]
    moved = _moved(positions[given], pairs["image"].to_numpy(), obs)
    if moved.any():
        line, image = pairs.loc[moved, ["line", "image"]].iloc[0]
        x, y = obs[["x", "y"]].iloc[image]
        raise InputError(
            f"{name} does not fit the masks or points: by their positions, {moved.sum():,} of its rows are "
            f"of other objects than they name (line {line} names {obs.index[image]}, which is at "
            f"x = {x:.0f}, y = {y:.0f}); {cure}."
        )


def _moved(positions: np.ndarray, images: np.ndarray, obs: pd.DataFrame) -> np.ndarray:
    """Which ``positions`` are far nearer to another object of the field than to their own in ``images``."""
    fields = pd.factorize(obs["field"])[0]
    centres = obs[["x", "y"]].to_numpy(float)
    spread = pd.DataFrame(positions).groupby(fields[images]).std().max(axis=None)
    if not len(images) or spread == 0:  # the position of the stage, which a field's objects share
        return np.zeros(len(images), bool)
    # The field is a third axis, along which no two fields are near.
    tree = KDTree(np.column_stack([centres, _FAR * fields]))

    def moved(scale: float) -> np.ndarray:
        to_own = np.hypot(*(scale * positions - centres[images]).T)
        to_nearest, _ = tree.query(np.column_stack([scale * positions, _FAR * fields[images]]))
        return to_own > 2 * to_nearest + _POSITION_TOLERANCE

    in_pixels = moved(1)
    # The positions may be lengths. Then one scale puts nearly all of them on their own objects.
    scale = centres[images].sum() / max(positions.sum(), 1e-9)
    errors = np.hypot(*(scale * positions - centres[images]).T)
    if len(images) > 1 and np.median(errors) < _POSITION_TOLERANCE:
        return min(in_pixels, moved(scale), key=np.sum)
    return in_pixels


def _link(keys: _Keys, obs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ``links`` and the ``members`` of a `Join`."""
    parts = obs.reindex(columns=_PARTS).astype(float).fillna(0).astype(int).reset_index(drop=True)
    images = keys.places[["image", "place"]].join(parts, on="image")
    rows = keys.rows.reindex(columns=["place", *_PARTS], fill_value=_ALL).astype(int)
    rows["target"] = rows.groupby(["place", *_PARTS]).ngroup()
    targets = rows.drop_duplicates("target")

    # A target that names no page stands for all pages, and likewise for objects.
    found = [pd.DataFrame({"target": [], "image": []}, dtype=int)]
    for named, group in targets.groupby([targets[part].to_numpy() != _ALL for part in _PARTS]):
        shared = ["place", *(part for part, is_named in zip(_PARTS, named, strict=True) if is_named)]
        found.append(group.merge(images, on=shared)[["target", "image"]])
    members = pd.concat(found, ignore_index=True)
    links = rows.loc[rows["target"].isin(members["target"]), ["target"]]
    return links.reset_index(names="line"), members


def _titled(columns: pd.DataFrame, headings: Iterable[str]) -> list[str]:
    """The columns that are said to be keys, by the user or by their headings, the surest first."""
    if "key" in columns.attrs:
        return list(columns)
    return [name for title in headings for name in headed(columns, [title])]


def _count_names(cells: pd.Series, names: Names) -> int:
    """How many distinct cells are names, and no bare numbers. A long column of numbers is only sampled."""
    if cells.head(_TRIAL_CELLS).str.fullmatch(_NUMBER).all():
        return 0
    return sum(cell in names and not _NUMBER.fullmatch(cell) for cell in cells.unique())


def _best(table: pd.DataFrame, counts: dict[str, int], titled: list[str], rivals: list[str]) -> str | None:
    """The column with the most names. Unless its heading says so too, it must have no equal and no rival."""
    most = max(counts.values(), default=0)
    best = [name for name, count in counts.items() if count == most > 0]
    found = [name for name in best if name in titled][:1] or best + rivals
    if len(found) > 1:
        raise InputError(
            f"{table_name(table)} has several columns that could name the images ({some(found)}); "
            f"choose with {option('key_column')}."
        )
    return next(iter(found), None)


def _file_column(columns: pd.DataFrame, obs: pd.DataFrame, names: Names) -> str | None:
    """The column of file names. Numbers need a title, since a dose or a count may fit numbered files."""
    columns = columns.drop(columns=headed(columns, WELL_HEADINGS))
    counts = {name: _count_names(cells, names) for name, cells in columns.items()}
    titled = _titled(columns, (*IMAGE_HEADINGS, "field"))
    numbered = [name for name in titled if any(cell in names for cell in columns[name].unique())]
    key = _best(columns, counts, titled, numbered[:1])
    if key is None and _numbered_part(obs, names):
        parts = _titled(columns, (*IMAGE_HEADINGS, "page", *OBJECT_HEADINGS, "index"))
        key = next((name for name in parts if columns[name].str.fullmatch(_WHOLE_NUMBER).any()), None)
    return key


def _numbered_part(obs: pd.DataFrame, names: Names) -> str | None:
    """What a bare number stands for if there is only one file: one of its pages, or else of its objects."""
    if len(names.files) > 1 or len(obs) == 1:
        return None
    return next((part for part in _PARTS if part in obs), None)


def _by_file(table: pd.DataFrame, obs: pd.DataFrame, names: Names, key: str, whole: bool) -> _Keys:
    cells = _with_folders(table, names, key)
    numbered = _numbered_part(obs, names)
    found = {}
    for cell in cells.unique():
        files, parts = names.split(cell)
        page, number = (int(parts[part] or _ALL) if parts else _ALL for part in _PARTS)
        if numbered and (digits := _WHOLE_NUMBER.fullmatch(cell)):
            files = [0]
            page, number = (int(digits[1]) if part == numbered else _ALL for part in _PARTS)
        elif len(files) > 1:
            meant = some([names.files[file] for file in files])
            raise InputError(
                f"{table_name(table)}, line {cells.eq(cell).idxmax()}: {cell!r} could mean {meant}; "
                f"write the whole path, or name a column of wells or folders with {option('key_column')}."
            )
        elif files and parts and parts["object"] and "object" in obs:
            # The seventh point is not the seventh object of a mask.
            number = number if names.files[files[0]] + parts["suffix"] in obs.index else _ABSENT
        found[cell] = (files[0] if files else _NONE, page, number)
    rows = pd.DataFrame([found[cell] for cell in cells], table.index, ["place", *_PARTS])

    for part, headings in zip(_PARTS, (["page"], OBJECT_HEADINGS), strict=True):
        if part not in obs:
            rows[part] = np.where(whole | rows[part].eq(_ALL), _ALL, _NONE)
        elif columns := headed(table, headings):
            rows[part] = rows[part].where(rows[part] != _ALL, table[columns[0]].map(_whole_number))
    objects = headed(table, OBJECT_HEADINGS)
    has_pages = headed(table, ["page"]) or (key not in objects and rows["page"].ge(0).any())
    if objects and not has_pages and "object" in obs and "page" in obs and obs["page"].nunique() > 1:
        raise InputError(f"{table_name(table)} numbers the objects of a stack; add a column named page.")
    places = {"image": np.arange(len(obs)), "place": pd.Index(names.files).get_indexer(obs["file"])}
    return _Keys("file", key, rows, pd.DataFrame(places))


def _whole_number(cell: str) -> int:
    if digits := _WHOLE_NUMBER.fullmatch(cell):
        return int(digits[1])
    return _NONE if cell else _ALL


def _with_folders(table: pd.DataFrame, names: Names, key: str) -> pd.Series:
    """The cells of ``key`` after their folders, if those have a column like CellProfiler's PathName_DNA."""
    own = plain_heading(key).replace("filename", "pathname")
    folders = headed(table, [own]) + headed(table, ["pathname", "path", *_FOLDER_HEADINGS])
    if len({file.rpartition("/")[2] for file in names.files}) < len(names.files):
        folders += headed(table, PLATE_HEADINGS)  # plates often have files of the same names
    cells = table[key]
    for name in [name for name in reversed(folders) if name != key]:
        paths = table[name].str.rstrip("/\\") + "/" + table[key]
        cells = cells.mask(
            paths.isin([path for path in paths.unique() if len(names.split(path)[0]) == 1]), paths
        )
    return cells


def _by_well(table: pd.DataFrame, columns: pd.DataFrame, obs: pd.DataFrame) -> _Keys | None:
    for key in _titled(columns, WELL_HEADINGS):
        wells = table[key].map(well_name)
        wanted = set(wells) - {""}
        if "well" in obs and obs["well"].isin(wanted).any():
            own = obs["well"].to_numpy()
        elif wanted and "well" not in obs:  # the table's wells may settle what the names alone do not
            numbers, files = pd.factorize(obs["file"])
            own = locate(list(files), wanted).reindex(columns=["well"], fill_value="")["well"].to_numpy()
            own = own[numbers]
        else:
            continue
        places = pd.DataFrame({"name": own, "image": np.arange(len(obs))})
        if (own != "").any():
            return _on_their_plates("well", key, wells[wells != ""], places, table, obs)
    return None


def _by_folder(table: pd.DataFrame, columns: pd.DataFrame, obs: pd.DataFrame, names: Names) -> _Keys | None:
    """By the folders above each file. A well that is not named as on a plate may also be a file."""
    # The labels beside file names that match nothing are often the names of folders.
    if any(without_suffix(cell) != cell for cell in columns.iloc[len(table) // 2]):
        return None
    if headed(columns, IMAGE_HEADINGS):
        columns = columns.drop(columns=headed(columns, set().union(*LABEL_HEADINGS)))
    above = [(name[: slash.start()], name) for name in names.files for slash in re.finditer("/", name)]
    wells = headed(columns, WELL_HEADINGS)
    if wells and any(len(names.find(cell)) == 1 for cell in table[wells[0]].unique()):
        above += [(name, name) for name in names.files]
    contents = pd.DataFrame(above, columns=["name", "file"])
    folders = Names(contents["name"])

    def find(cell: str) -> list[str]:
        return [folders.files[number] for number in folders.find(cell.rstrip("/\\"))]

    # The innermost folders say the most, and there are the most of them.
    counts = {name: sum(bool(find(cell)) for cell in cells.unique()) for name, cells in columns.items()}
    titled = _titled(columns, (*WELL_HEADINGS, *_FOLDER_HEADINGS, *IMAGE_HEADINGS))
    key = _best(table, counts, titled, [])
    if key is None or not (key in titled or _count_names(table[key].str.rstrip("/\\"), folders)):
        return None
    images = pd.DataFrame({"file": obs["file"].to_numpy(), "image": np.arange(len(obs))})
    named = table[key].map(find).explode().dropna()
    places = contents[contents["name"].isin(named)].merge(images, on="file")
    return _on_their_plates("well" if key in wells else "folder", key, named, places, table, obs)


def _on_their_plates(
    by: str, key: str, named: pd.Series, places: pd.DataFrame, table: pd.DataFrame, obs: pd.DataFrame
) -> _Keys:
    """Match the wells or folders that rows have ``named`` to the ``name`` of each ``image`` in ``places``."""
    rows = pd.DataFrame({"name": named, "plate": ""})
    places = places.assign(plate="")
    stated = table.loc[rows.index, headed(table, PLATE_HEADINGS)]
    for _, values in stated.items():
        about = obs.reindex(columns=["plate", "file", "well"]).astype(object).fillna("")
        # A well such as P01 must not be taken for the plate 1.
        paths = [f"{plate}/{file.replace(well, '')}" for plate, file, well in about.itertuples(index=False)]
        plates = np.array(find_mentions(paths, values.unique()), object)
        if (plates != "").any():
            rows["plate"] = values.to_numpy()
            places["plate"] = plates[places["image"]]
            break
    if by == "well" and stated.shape[1] and places["plate"].eq("").all():
        _check_one_plate(stated.iloc[:, 0], named, table, obs)
    numbers = pd.concat([rows, places]).groupby(["name", "plate"]).ngroup().to_numpy()
    return _Keys(by, key, rows.assign(place=numbers[: len(rows)]), places.assign(place=numbers[len(rows) :]))


def _check_one_plate(plates: pd.Series, wells: pd.Series, table: pd.DataFrame, obs: pd.DataFrame) -> None:
    """Refuse a table whose plates need telling apart, when the paths name none of them."""
    names = list(plates[plates != ""].unique())
    share_wells = plates.groupby(wells.to_numpy()).nunique().max() > 1
    if len(names) > 1 and (share_wells or "plate" in obs):
        raise InputError(
            f"{table_name(table)} describes several plates ({some(names)}), and paths like "
            f"{obs['file'].iloc[0]!r} name none of them; put each plate in a folder of its name and give the "
            "folder above those, or keep one plate's rows."
        )
