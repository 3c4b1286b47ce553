"""Match what a table calls an image to the file that it means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..formats import File, without_suffix

_SUFFIX = re.compile(r"(#\d+)?(#(obj|pt)\d+)?$")


class Match(NamedTuple):
    files: list[int]  # more than one if the name is ambiguous
    suffix: str  # the page or object, as in an id
    quality: int  # 3 for a name with its extension, 2 without, 1 for a bare number


def fold(name: str) -> str:
    """A name without the differences that keyboards and operating systems bring."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").strip().removeprefix("./")


class Names:
    def __init__(self, names: Sequence[str], aliases: Iterable[tuple[int, str]] = ()) -> None:
        known = [*enumerate(names), *aliases]
        self._exact = {name: number for number, name in known}
        self._paths: dict[str, list[int]] = defaultdict(list)
        self._tails: dict[str, list[int]] = defaultdict(list)
        self._numbers: dict[int, list[int]] = defaultdict(list)
        for number, name in ((number, fold(name)) for number, name in known):
            stem = without_suffix(name)
            for form in {name, stem}:
                self._paths[form].append(number)
                for slash in re.finditer("/", form):
                    self._tails[form[slash.end() :]].append(number)
            if (base := stem.rpartition("/")[2]).isdecimal():
                self._numbers[int(base)].append(number)

    @classmethod
    def of(cls, files: Sequence[File]) -> "Names":
        """An image whose channels come apart also answers to the name of each of their files."""
        aliases = ((number, member.name) for number, file in enumerate(files) for _, member in file.channels)
        return cls([file.name for file in files], aliases)

    def find(self, cell: str) -> Match | None:
        if found := self._file(cell):
            return found
        name = _SUFFIX.sub("", cell, count=1)
        if name != cell and (found := self._file(name)):
            return found._replace(suffix=cell[len(name) :])
        return None

    def _file(self, cell: str) -> Match | None:
        if cell in self._exact:
            return Match([self._exact[cell]], "", 3)
        name = fold(cell)
        digits = re.fullmatch(r"(\d{1,30})(?:[.,]0+)?", name)
        quality = 1 if digits else 2 if without_suffix(name) == name else 3
        if files := self._paths.get(name) or self._tails.get(name):
            return Match(list(dict.fromkeys(files)), "", quality)
        if digits and (files := self._numbers.get(int(digits[1]))):  # a spreadsheet turns 0042 into 42
            return Match(files, "", quality)
        for slash in re.finditer("/", name):  # a path from further up, or from another computer
            if files := self._paths.get(name[slash.end() :]):
                return Match(files, "", quality)
        return None
