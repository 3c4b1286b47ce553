"""Which rows of a table that the labelling page wrote are of these images, and not of their namesakes."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from .._errors import InputError
from ..tables import Join
from ..tables.history import History
from .digests import DIGEST, content_digests, origin_digests
from .imageset import ImageSet


def states_contents(table: pd.DataFrame) -> bool:
    return {"id", "content"} <= set(table) and bool(table["content"].str.fullmatch(DIGEST).any())


class Recogniser:
    """Knows ``images`` by the column ``content`` of the table at ``path``.

    Another crop or other channels give an image another content. The history beside the table has the
    digests of the files, by which it is known then.
    """

    def __init__(self, images: ImageSet, path: Path) -> None:
        self._images = images
        self._path = path
        self._all_fit = False
        # labels-1.csv is an older state of labels.csv.
        own = History(path)
        self._state = own.state
        history = own if own.steps else History(path.with_stem(re.sub(r"-\d+$", "", path.stem) or path.stem))
        self._origins: dict[str, set[str]] = defaultdict(set)
        self._recorded: set[tuple[str, str]] = set()
        for step in history.steps:
            for name, content, origin, *_ in step.patch.get("images", {}).values():
                self._recorded.add((name, content))
                self._origins[content].add(origin)

    def own_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows that are of one of the images, and those that were typed in and state no content."""
        stated = table[table["content"].str.fullmatch(DIGEST)]
        rows = self._images.obs.index.get_indexer(stated["id"])
        # As a rule all rows fit, and the images that have no label need not be read.
        if (rows >= 0).all() and content_digests(self._images.take(rows)) == stated["content"].tolist():
            self._all_fit = True
            return table
        return table.drop([line for line, content in stated["content"].items() if not self._rows_of(content)])

    def check(self, joined: Join) -> None:
        """Refuse a table of `own_rows` in which an image's label stands under another image's name."""
        if self._all_fit:
            return
        pairs = joined.links.merge(joined.members, on="target")
        rows = joined.table.loc[pairs["line"], ["id", "content"]].assign(image=pairs["image"].to_numpy())
        rows = rows[rows["content"].str.fullmatch(DIGEST)]
        fits = np.array([image in self._rows_of(content) for _, content, image in rows.to_numpy()], bool)
        fitting = set(rows.loc[fits, "content"])
        for line, name, content, _ in rows[~fits].itertuples():
            is_pasted = content in fitting and (name, content) not in self._recorded  # and given a new id
            if not is_pasted:
                raise InputError(
                    f"{self._path}, line {line} is of an image that is no longer called {name}; run "
                    "`rotrbm label` on these images, which brings the names in the table up to date."
                )

    def set_aside(self) -> np.ndarray:
        """Each image's label if that left the table when another image took its name, or else ""."""
        labels = np.full(len(self._images), "", object)
        for key, label in self._state["labels"].items():
            name, content, *_ = self._state["images"][key]
            if not name:
                rows = self._rows_of(content)
                # Of exact copies, it is the one whose name the label once had.
                ids = self._images.obs.index
                named = [row for row in rows if (ids[row], content) in self._recorded]
                labels[named or list(rows)] = label
        return labels

    def _rows_of(self, content: str) -> set[int]:
        if content in self._by_content:
            return self._by_content[content]
        origins = self._origins[content] - {""}
        return {row for origin in origins for row in self._by_origin.get(origin, ())}

    @cached_property
    def _by_content(self) -> dict[str, set[int]]:
        return _rows_by(content_digests(self._images))

    @cached_property
    def _by_origin(self) -> dict[str, set[int]]:
        return _rows_by(origin_digests(self._images))


def _rows_by(digests: list[str]) -> dict[str, set[int]]:
    rows = defaultdict(set)
    for row, digest in enumerate(digests):
        rows[digest].add(row)
    return dict(rows)
