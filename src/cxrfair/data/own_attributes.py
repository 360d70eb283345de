"""A further column of a dataset, such as `scanner` or `bmi`, as an attribute."""

import math

import pandas as pd

from cxrfair.config.data import OwnAttribute
from cxrfair.core import values
from cxrfair.core.attributes import MAX_GROUPS, Attribute
from cxrfair.core.columns import is_reserved
from cxrfair.core.errors import UserError, unknown
from cxrfair.core.tables import optional_column, source

_MAX_CODES = 10


def read_attribute(rows: pd.DataFrame, own: OwnAttribute) -> tuple[pd.Series, Attribute]:
    """The column of `rows` that `own` names, as numbers or as groups, and its description."""
    cells = optional_column(rows, own.name)
    if cells is None:
        offered = [
            name for name in map(str, (*source(rows).header, *rows)) if not is_reserved(name)
        ]
        problem = unknown("column", own.name, offered) if offered else f"No column '{own.name}'."
        raise UserError(f"{source(rows)}: {problem} The study names it under `attributes`.")
    groups = values.parse_groups(cells)
    if groups.isna().all():
        raise _problem(cells, "is blank in every row. Fill it in, or study another attribute.")
    kind = _evident_kind(cells, groups, own) if own.kind == "auto" else own.kind
    return _as_numbers(cells, own) if kind == "continuous" else _as_groups(groups, own)


def _evident_kind(cells: pd.Series, groups: pd.Series, own: OwnAttribute) -> str:
    if own.step is not None or own.cut is not None:
        return "continuous"
    distinct = pd.Series(groups.dropna().unique())
    is_number = values.is_number(distinct)
    if is_number.sum() <= _MAX_CODES or is_number.mean() < 0.5:
        return "groups"
    # A stray word among many numbers is a mistake to point out, and no reason to form groups.
    numbers = values.parse_numbers(cells).dropna()
    if numbers.nunique() > MAX_GROUPS or (numbers % 1 != 0).any():
        return "continuous"
    raise _problem(
        cells,
        f"has {numbers.nunique()} whole numbers, which could be codes or amounts. Say which under "
        f"`attributes`, as in {{name: {own.name}, kind: groups}} or kind: continuous.",
    )


def _as_groups(members: pd.Series, own: OwnAttribute) -> tuple[pd.Series, Attribute]:
    groups = pd.Series(members.dropna().unique())
    if len(groups) > MAX_GROUPS:
        raise _problem(
            members,
            f"has {len(groups):,} values, and the limit is {MAX_GROUPS}. "
            "Group them into fewer categories.",
        )
    order = values.parse_numbers(groups) if values.is_number(groups).all() else groups.str.lower()
    return members, Attribute(name=own.name, groups=tuple(groups[order.argsort()]))


def _as_numbers(cells: pd.Series, own: OwnAttribute) -> tuple[pd.Series, Attribute]:
    numbers = values.parse_numbers(cells)
    known = numbers.dropna()
    if known.nunique() < 2:
        raise _problem(cells, "has the same number in every row. Study another attribute.")
    cut = _round_median(known) if own.cut is None else own.cut
    attribute = Attribute(
        name=own.name,
        continuous=True,
        groups=(f"below {cut:.12g}", f"{cut:.12g} or more"),
        cut=cut,
        step=own.step or float(f"{known.std():.1g}"),
        bounds=(known.min(), known.max()),
    )
    return numbers, attribute


def _round_median(numbers: pd.Series) -> float:
    """The roundest number near the median that divides `numbers` much as the median does."""
    # Where most values are the lowest one, the median itself would leave a group empty.
    median = float(max(numbers.median(), numbers[numbers > numbers.min()].min()))
    coarsest = -math.floor(math.log10(numbers.std()))
    for digits in range(coarsest, coarsest + 9):
        above = (numbers >= round(median, digits)).mean()
        if 0 < above < 1 and abs(above - (numbers >= median).mean()) <= 0.05:
            return round(median, digits)
    return median


def _problem(cells: pd.Series, problem: str) -> UserError:
    return UserError(f"{source(cells)}: column '{cells.name}' {problem}")
