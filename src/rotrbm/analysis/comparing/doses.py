"""Doses and their units, as plate maps give them."""

import re
import unicodedata

import numpy as np
import pandas as pd

from ... import tables
from ..._errors import InputError
from ...tables.text import plain_heading

_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "µ": 1e-6, "m": 1e-3, "": 1.0}
#: Each concentration's kind, and its size in moles or in grams per litre.
_UNITS = {f"{prefix}M": ("molar", size) for prefix, size in _PREFIXES.items()} | {
    f"{prefix}g/{part}L": ("mass", size / _PREFIXES[part])
    for prefix, size in _PREFIXES.items()
    for part in ("µ", "m", "")
}
_BY_LOWER_CASE = {name.lower(): name for name in _UNITS}
_WORDS = {"femto": "f", "pico": "p", "nano": "n", "micro": "µ", "milli": "m", "molar": "m", "mol/l": "m"}
_DOSE = re.compile(r"^(.*\d)\s*((?:[^\W\d]|[%/])+)$")
_UNIT_WORD = re.compile(r"units?(ofmeasure(ment)?)?|uom")
_DOSE_WORD = re.compile(r"(of)?(dose|dosage|conc|concentration|drug|compound|treatment)*")


def find_doses(found: tables.Join, column: str | None, rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each image's dose, and its unit, which is one for each group. The negative control has the dose 0."""
    groups = rows["group"]
    if column is None:
        return pd.Series(np.nan, groups.index), pd.Series("", groups.index, dtype=object)
    source = tables.table_name(found.table)
    cells = found.column(column)
    dosed = groups.isin(groups[cells != ""]) & (groups != "") & (rows["role"] == "")
    if len(lacking := groups[dosed & (cells == "")]):
        raise InputError(
            f"{source} gives no {column} for {lacking.index[0]}, as it does for other {lacking.iloc[0]}."
        )

    written = found.table.loc[found.table[column].isin(cells[dosed].unique()), [column]]
    digits = written.replace(_DOSE, r"\1", regex=True)
    digits.attrs = found.table.attrs
    numbers = dict(zip(written[column], tables.to_numbers(digits, [column])[:, 0], strict=True))
    if negative := [cell for cell, number in numbers.items() if number < 0]:
        raise InputError(f"{source} has the {column} {negative[0]!r}; give doses, not their logarithms.")
    doses = cells.where(dosed).map(numbers).astype(float)
    suffixes = {cell: match[2] for cell in numbers if (match := _DOSE.match(cell))}
    units = _stated_units(found, column, doses > 0)
    units = units.mask(cells.isin(list(suffixes)), cells.map(suffixes)).where(dosed, "")
    units = units.map({unit: _usual_spelling(unit) for unit in units.unique()})

    for group, own in units[doses > 0].groupby(groups[doses > 0]):
        usual = own.mode().iloc[0]
        kind, size = _UNITS.get(usual, (usual, 1.0))
        factors = {usual: 1.0} | {name: unit[1] / size for name, unit in _UNITS.items() if unit[0] == kind}
        if len(odd := own[~own.isin(list(factors))]):
            raise InputError(
                f"{source} gives {group} the {column} {cells[odd.index[0]]!r} in another unit than "
                f"{cells[own.index[own == usual][0]]!r}; give numbers in one unit."
            )
        doses[own.index] *= own.map(factors)
        units[groups == group] = usual
    # Rounding makes 0.1 µM the same dose as 100 nM.
    doses = doses.map({dose: float(f"{dose:.12g}") for dose in doses.dropna().unique()})
    return doses.mask(rows["role"] == "negative", 0.0), units


def _stated_units(found: tables.Join, column: str, is_dosed: pd.Series) -> pd.Series:
    """The unit that the table gives each dose: in a column of units, or else in the doses' own heading.

    Of several such columns, the one that is named after the doses wins, so that ``time_unit`` does not.
    Under any other heading, a column counts if it holds nothing but concentrations' units.
    """
    own = plain_heading(column)
    ranked = {}
    for name in found.table.columns.drop(column):
        rest, n_words = _UNIT_WORD.subn("", plain_heading(name))
        given = set(found.column(name)[is_dosed]) - {""}
        # A lone M is as likely a sex, or the row of a plate.
        holds_units = bool(given - {"M", "m"}) and all(_usual_spelling(cell) in _UNITS for cell in given)
        is_headed = bool(n_words and given and (rest == own or _DOSE_WORD.fullmatch(rest)))
        if is_headed or holds_units:
            ranked[name] = (bool(n_words) and rest == own, is_headed and holds_units, is_headed)
    best = [name for name, rank in ranked.items() if rank == max(ranked.values())]
    if len({tuple(found.column(name)[is_dosed]) for name in best}) > 1:
        raise InputError(
            f"Both {best[0]} and {best[1]} of {tables.table_name(found.table)} could give the unit of "
            f"{column}; head the right one {column}_unit."
        )
    if best:
        return found.column(best[0])
    last_word = re.split(r"[\s_(\[]", column.strip(" )]"))[-1]
    is_unit = len(last_word) > 1 and _usual_spelling(last_word) in _UNITS
    return pd.Series(last_word if is_unit else "", is_dosed.index, dtype=object)


def _usual_spelling(unit: str) -> str:
    """``uM``, ``umol/l`` and ``micromolar`` become ``µM``. What is no concentration stays as it is."""
    plain = "".join(unicodedata.normalize("NFKC", unit).lower().split())
    plain = re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], plain)
    return _BY_LOWER_CASE.get(re.sub("[uμ]", "µ", plain), unit)
