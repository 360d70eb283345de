"""The cells of a scores or labels file, where an audit reads more than `core.values` does."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from cxrfair.core import values
from cxrfair.core.attributes import MAX_GROUPS, RACE
from cxrfair.core.columns import ANY_FINDING
from cxrfair.core.errors import UserError
from cxrfair.core.spellings import NORMAL, NOT_DISEASES, finding_key, other_race_named

MAX_CODES, MAX_GRADES = 2, 20
_BETWEEN_FINDINGS = re.compile(r"""[|;,\n\[\]{}"]|(?<!\w)'|'(?!\w)""")


def ids(cells: pd.Series) -> pd.Series:
    """Identifiers, which may be blank."""
    return values.parse_ids(cells[~values.is_blank(cells)]).reindex(cells.index)


def splits(cells: pd.Series) -> pd.Series:
    found = values.parse_splits(cells)
    if found.isna().any() and found.notna().any():
        values.refuse(cells, found.isna(), "is not a split. Use train, validation or test.")
    return found


def scores(cells: pd.Series) -> pd.Series:
    """Numbers, or else a yes/no flag as 1 and 0."""
    try:
        numbers = values.parse_numbers(cells)
    except UserError:
        with suppress(UserError):
            return decisions(cells)
        raise
    # Logits and margins that go below 0 take many values there. Codes, such as -1 or 999, do not.
    for top in (1, 100):
        odd = (numbers < 0) | (numbers > top)
        codes = numbers[odd].unique()
        are_codes = (codes % 1 == 0) & ((codes < 0) | (codes >= 9 * top))
        if 0 < len(codes) <= MAX_CODES and are_codes.all() and _fills(numbers[~odd], top):
            problem = f"is no score, as the others lie between 0 and {top}."
            values.refuse(cells, odd, f"{problem} If the model failed there, blank those cells.")
    return numbers


def _fills(numbers: pd.Series, top: int) -> bool:
    """Whether they are on a fine scale from 0 to `top`, and not grades such as -2 to 2."""
    return bool((numbers % 1).any()) or (top > 1 and numbers.nunique() > MAX_GRADES)


def decisions(cells: pd.Series) -> pd.Series:
    """1 or 0. A model that is uncertain has not decided."""
    flags = values.parse_labels(cells, "is not a decision. Use 1 or yes, 0 or no, or a blank.")
    return flags.mask(flags < 0)


def answers(cells: pd.Series) -> pd.Series:
    """Groups that patients state themselves. To decline is to be in none."""
    return values.parse_groups(cells).mask(values.parse_race(cells).isna())


def sexes(cells: pd.Series) -> pd.Series:
    """Female and Male in any spelling; any other known value is a group as it was written."""
    written = answers(cells)
    standard: dict[str, str] = {}
    for spelling in written.dropna().unique()[:MAX_GROUPS]:
        with suppress(UserError):
            standard |= values.parse_sex(pd.Series({spelling: spelling})).dropna().to_dict()
    # DICOM and HL7 write U for unknown.
    return written.replace(standard).mask(written.str.lower() == "u")


def races(cells: pd.Series) -> pd.Series:
    """Each race under one name. Unlike in the papers, the smaller ones are not merged as Other."""
    standard, written = values.parse_race(cells), values.parse_groups(cells)
    names = {each: other_race_named(each) or each for each in written.dropna().unique()}
    return standard.where(standard.isin(RACE.groups) | standard.isna(), written.map(names))


class Listing:
    """A column with an image's findings in one cell, such as `Effusion|Mass` or `No Finding`."""

    def __init__(self, cells: pd.Series) -> None:
        text = cells.astype("str")
        is_unread = values.is_blank(text) & (text.str.strip().str.lower() != "none")
        self._codes, distinct = text.mask(is_unread).factorize()
        named = [filter(None, map(str.strip, _BETWEEN_FINDINGS.split(each))) for each in distinct]
        self._cells = [{finding_key(name): name for name in names} for names in named]
        self.names = {key: name for cell in self._cells for key, name in cell.items()}
        """Each finding's spelling, by its key."""
        self.has_one_a_row = all(len(cell) <= 1 for cell in self._cells)

    def says(self, key: str) -> bool:
        """A finding that no cell names may be spelt otherwise, so it is not taken for absent."""
        is_summary = key in (*NORMAL, finding_key(ANY_FINDING))
        return key in self.names or (is_summary and not self.names.keys().isdisjoint(NORMAL))

    def labels(self, key: str) -> np.ndarray:
        """1 where the finding is named, 0 where it is not, and NaN for a blank."""
        if key in (*NORMAL, finding_key(ANY_FINDING)):
            ill = [not cell.keys() <= {*NOT_DISEASES, "none"} for cell in self._cells]
            found = [each != (key in NORMAL) for each in ill]
        else:
            found = [key in cell for cell in self._cells]
        return np.array([*found, np.nan], float)[self._codes]
