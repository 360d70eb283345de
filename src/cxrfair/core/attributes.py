"""An attribute is a column that a model should be fair by: continuous, or in groups."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

MAX_GROUPS = 50


class Attribute(BaseModel, frozen=True):
    """Shifts, methods and evaluation read a column only through one of these."""

    name: str
    continuous: bool = False
    groups: tuple[str, ...] = ()
    """The groups that are compared. Anyone else counts in overall figures only."""
    cut: float | None = None
    """For a column of numbers: where the second of its two `groups` begins."""
    step: float = 1
    """For a column of numbers: the width of its bands, and the unit of its slopes."""
    bounds: tuple[float, float] = (0, 1)
    """For a column of numbers: its lowest and highest value in the cohort."""

    def is_recorded(self, table: pd.DataFrame) -> bool:
        return self.name in table and bool(self.members(table).notna().any())

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        return table[self.name].to_numpy(dtype=float, na_value=np.nan)

    def members(self, table: pd.DataFrame) -> pd.Series:
        """Each row's group, missing for anyone outside the compared groups."""
        if self.cut is None:
            return table[self.name].astype("str").where(table[self.name].isin(self.groups))
        numbers, (below, above) = self.numbers(table), self.groups
        groups = pd.Series(np.where(numbers >= self.cut, above, below), table.index, "str")
        return groups.mask(np.isnan(numbers))

    def strata(self, table: pd.DataFrame) -> np.ndarray:
        """Each row's band if continuous, or else its group, numbered from 0. Unknown is -1."""
        kinds = self.numbers(table) // self.step if self.continuous else self.members(table)
        return pd.factorize(kinds, sort=True)[0]

    def contrasts(self, table: pd.DataFrame) -> np.ndarray:
        """The attribute as columns of numbers from 0 to 1, and NaN where it is unknown.

        A continuous one is scaled to its bounds. Two groups need one column, and more one each.
        """
        if self.continuous:
            low, high = self.bounds
            return ((self.numbers(table) - low) / ((high - low) or np.nan))[:, None]
        members = self.members(table)
        marked = self.groups[1:] if len(self.groups) == 2 else self.groups
        return np.column_stack([(members == g).where(members.notna()) for g in marked]).astype(
            float
        )

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


SEX = Attribute(name="sex", groups=("Female", "Male"))
AGE = Attribute(name="age", continuous=True, groups=("Young", "Old"), cut=70, step=10)
RACE = Attribute(name="race", groups=("White", "Black", "Asian"))
VIEW = Attribute(name="view", groups=("AP", "PA"))
OTHER_RACE = "Other"

DEMOGRAPHICS = (SEX, AGE, RACE)
"""What the two papers compare."""
BUILT_IN = {attribute.name: attribute for attribute in (*DEMOGRAPHICS, VIEW)}


def with_old_age(attributes: tuple[Attribute, ...], old_age: float) -> tuple[Attribute, ...]:
    return tuple(each.but(cut=old_age) if each.name == AGE.name else each for each in attributes)


def group_columns(table: pd.DataFrame, attributes: tuple[Attribute, ...]) -> pd.DataFrame:
    """Each row's group under each of the attributes that `table` records."""
    recorded = [each for each in attributes if each.is_recorded(table)]
    return pd.DataFrame({each.name: each.members(table) for each in recorded}, table.index)
