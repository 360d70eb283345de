"""What is safe to show of a count, a figure and a group's name."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cxrfair.evaluation.disclosure import FEWEST

SMALL, THE_REST, HIDDEN = f"<{FEWEST}", "the rest", "hidden"
ROUNDED = (
    f"To protect small groups, nothing is shown that rests on under {FEWEST} patients or would "
    "give them away by subtraction, and counts are rounded to tens."
)
_STEPS = np.array([0.0001, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, np.nan])
_WORD = r"[^\W_][\w\u0300-\u036f\u0900-\u0dff'’.+%-]*"
_NAME = re.compile(rf"[<>≤≥=]{{0,2}} ?{_WORD}(?:(?:[ /&,()–]|- ){{1,3}}{_WORD}){{0,6}}\)?")


def is_small(counts: pd.Series) -> pd.Series:
    return counts.between(1, FEWEST - 1)


def count_text(count: float, *, exact: bool = False) -> str:
    if 0 < count < FEWEST:
        return SMALL
    if exact or count == 0:
        return f"{count:,.0f}"
    return f"{FEWEST} to 14" if count < 15 else f"about {(count + 5) // 10 * 10:,.0f}"


def is_the_rest(sizes: pd.Series, wholes: list[pd.Series], hidden: pd.Series) -> pd.Series:
    """The largest part of each whole that has a `hidden` part.

    Its size is withheld too, or the hidden one would be the whole minus the other parts.
    """
    largest = sizes.groupby(wholes).rank(method="first", ascending=False) == 1
    return largest & (sizes >= FEWEST) & hidden.groupby(wholes).transform("any")


def step_for(width: pd.Series) -> pd.Series:
    """The finest round step that is at least `width`, or NaN if none is."""
    return pd.Series(_STEPS[np.searchsorted(_STEPS[:-1], width)], width.index)


def rounded_up(values: pd.Series, digits: int) -> pd.Series:
    """To so many significant digits."""
    unit = 10 ** (np.floor(np.log10(values.where(values > 0, 1))) + 1 - digits)
    return np.ceil((values / unit).round(9)) * unit


def finding_titles(names: Iterable[str]) -> dict[str, str]:
    """Those that read as free text are numbered. In a long table, they are cells too."""
    titles = {name: name.replace("_", " ") for name in names}
    free_text = [name for name, title in titles.items() if not is_plain_name(title)]
    return titles | {name: f"Unnamed finding {number}" for number, name in enumerate(free_text, 1)}


def is_plain_name(text: str, *, digits: int = 4) -> bool:
    """A few words or a short code, too short in `digits` for a record number or a date."""
    is_code = text.isdecimal() and len(text) <= 2
    is_short = len(text) <= 60 and sum(map(str.isdigit, text)) <= digits
    return is_code or (is_short and bool(_NAME.fullmatch(text)))
