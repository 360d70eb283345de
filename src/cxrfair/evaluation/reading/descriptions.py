"""What the files say about each image beside labels and scores: patient, split, date and groups."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrfair.core import values
from cxrfair.core.attributes import AGE, MAX_GROUPS, RACE, SEX
from cxrfair.core.columns import SYNONYMS, TEST, TRAIN, VALIDATION
from cxrfair.core.dates import parse_dates, years_between
from cxrfair.core.errors import UserError
from cxrfair.core.notes import Remark
from cxrfair.core.tables import name_key, optional_column
from cxrfair.data.splits import hashed_uniform
from cxrfair.evaluation.audit_settings import AuditSettings
from cxrfair.evaluation.reading import cells, headers
from cxrfair.evaluation.reading.headers import BIRTH_DATE, DATE, IMAGE, NAMES, PATIENT
from cxrfair.evaluation.reading.joins import Joined
from cxrfair.evaluation.reading.layout import Parser, Parsers
from cxrfair.evaluation.reading.predictions import FOLDS
from cxrfair.evaluation.reading.user_table import DESCRIPTION
from cxrfair.evaluation.table import ALL, BAND

MAX_ATTRIBUTES = 20
_ETHNICITY = "ethnicity"
_TELLING_WORDS = {AGE.name: {"age"}, SEX.name: {"sex", "gender"}, RACE.name: {"race"}}
# Apart from any attribute of the user's that is called `date`.
_TAKEN, _BORN = "day taken\0", "day born\0"
_UNCLEAR_DATES = Remark(
    text="A column of dates is not used, as some are unclear. If they are like 01/02/2024, add "
    "--date-order day-first or month-first. To see the cell at fault, add --column date=NAME.",
    shareable=True,
)


@dataclass(frozen=True)
class Description:
    """Those fields of `Predictions`."""

    images: pd.DataFrame
    has_patient_id: NDArray
    folds: NDArray
    dates: NDArray | None
    groups: list[str]
    remarks: list[Remark]


class Describer:
    """Says which columns to read from each file, and puts them together once they are joined."""

    def __init__(self, tables: Sequence[pd.DataFrame], settings: AuditSettings) -> None:
        asked = [*settings.attributes, *filter(None, [settings.adjust_for])]
        spellings = {name_key(name): name for name in reversed(asked)}
        names = [headers.our_name(tables, spellings[name_key(name)]) for name in asked]
        self.named = list(dict.fromkeys(names))
        self.covariate = names[-1] if settings.adjust_for else None
        self._attributes = list(dict.fromkeys(names[: len(settings.attributes)]))
        if len(self._attributes) > MAX_ATTRIBUTES:
            raise UserError(f"At most {MAX_ATTRIBUTES} attributes can be audited at once.")
        for reserved in {ALL, AGE.name + BAND, PATIENT, "split"}.intersection(self._attributes):
            raise UserError(f"'{reserved}' cannot name an attribute. Rename that column.")
        self._remarks = list(_overlooked(tables, spellings))

        def has(name: str) -> bool:
            found = [optional_column(table, *NAMES[name]) for table in tables]
            return any(each is not None and each.notna().any() for each in found)

        dates = partial(parse_dates, order=settings.date_order)
        ages_need_dates = has(BIRTH_DATE) and has(DATE) and not has(AGE.name)
        is_vital = (
            ages_need_dates or settings.date_order or {DATE, BIRTH_DATE} & {*settings.columns}
        )
        self.parsers: Parsers = {
            name: (headers.names_for(name), values.parse_groups) for name in self.named
        } | {
            PATIENT: (NAMES[PATIENT], cells.ids),
            "split": (NAMES["split"], cells.splits),
            AGE.name: (NAMES[AGE.name], values.parse_ages),
            SEX.name: (NAMES[SEX.name], cells.sexes),
            RACE.name: (NAMES[RACE.name], cells.races),
            _TAKEN: (NAMES[DATE], dates if is_vital else partial(self._if_readable, dates)),
        }
        # Many hospitals record it in place of race.
        is_asked = not {*spellings}.isdisjoint(map(name_key, SYNONYMS[_ETHNICITY]))
        self._unasked = [] if is_asked else [_ETHNICITY]
        self.parsers |= {name: (SYNONYMS[name], cells.answers) for name in self._unasked}
        ages = [optional_column(table, *NAMES[AGE.name]) for table in tables]
        if (
            has(DATE)
            and has(BIRTH_DATE)
            and all(a is None or values.is_blank(a).any() for a in ages)
        ):
            self.parsers[_BORN] = NAMES[BIRTH_DATE], self.parsers[_TAKEN][1]
        elif has(BIRTH_DATE) and not has(AGE.name):
            text = "For ages from the dates of birth, name the images' dates: --column date=NAME."
            self._remarks.append(Remark(text=text, shareable=True))
        if AGE.name in self._attributes and has(AGE.name):
            self.parsers[AGE.name] = NAMES[AGE.name], values.parse_groups
        for name in self.named:
            if name != AGE.name or not ages_need_dates:
                headers.require_column(tables, *self.parsers[name][0])

    def _if_readable(self, parse: Parser, text: pd.Series) -> pd.Series:
        """Dates that nobody asked for do not stop an audit."""
        try:
            return parse(text)
        except UserError:
            self._remarks.append(_UNCLEAR_DATES)
            return pd.Series(pd.NaT, text.index, "datetime64[s]", text.name)

    def images(self, files: Sequence[Joined], kept: NDArray) -> tuple[pd.DataFrame, NDArray | None]:
        """And their dates. Each value comes from the first of the files that has one."""
        columns = {}
        for name in self.parsers:
            found = [
                f.columns[DESCRIPTION, name][kept]
                for f in files
                if (DESCRIPTION, name) in f.columns
            ]
            if found:
                columns[name] = _split(found) if name == "split" else self._first_known(name, found)
        taken, born = columns.pop(_TAKEN, None), columns.pop(_BORN, None)
        if taken is not None and born is not None:
            recorded = columns.get(AGE.name, pd.Series(np.nan, taken.index))
            if recorded.dtype == float:
                columns[AGE.name] = recorded.fillna(
                    _ages(born.where(recorded.isna()), taken, files)
                )
        index = pd.RangeIndex(len(kept))[kept]
        images = pd.DataFrame({"split": TEST} | columns, index).fillna({"split": TEST})
        if PATIENT not in images:
            images[PATIENT] = pd.Series(None, index, "str")
        return images, None if taken is None or taken.isna().all() else taken.to_numpy()

    def merged(self, files: Sequence[Joined], kept: NDArray) -> Description:
        images, dates = self.images(files, kept)
        ids = images[PATIENT]
        images[PATIENT], folds = _patients(ids, files[-1], kept)
        groups = [
            name
            for name in dict.fromkeys([SEX.name, RACE.name, *self._attributes, *self._unasked])
            if name in images and images[name].dtype != float
        ]
        for name in groups:
            if (count := images[name].nunique()) > MAX_GROUPS:
                file = next(f.table.source for f in files if (DESCRIPTION, name) in f.columns)
                raise UserError(
                    f"{file}: '{name}' has {count:,} values, and the limit is {MAX_GROUPS}. "
                    "Group them into fewer categories."
                )
        images, remarks = images.reset_index(drop=True), list(dict.fromkeys(self._remarks))
        return Description(images, ids.notna().to_numpy(), folds, dates, groups, remarks)

    def _first_known(self, name: str, found: Sequence[pd.Series]) -> pd.Series:
        if len(found) == 1:
            return found[0]
        if found[0].dtype == "str" and name != PATIENT:
            # Each file has chosen a spelling of its own for each group.
            together = values.parse_groups(pd.concat(found, keys=range(len(found))))
            found = [together.loc[number] for number in range(len(found))]
        known, differ = found[0], pd.Series(False, found[0].index)
        for other in found[1:]:
            # One file may count completed years where another rounds.
            apart = (known - other).abs() > 1 if known.dtype == float else known != other
            differ |= apart & known.notna() & other.notna()
            known = known.fillna(other)
        if differ.any():
            text = (
                f"The files disagree on '{found[0].name}' for {differ.sum():,} images. The first "
                "labels file that has a value is believed, and then the first scores file."
            )
            self._remarks.append(Remark(text=text))
        return known


def _overlooked(tables: Sequence[pd.DataFrame], asked: Collection[str]) -> Iterator[Remark]:
    """Columns such as `Age at exam`. We do not guess, as `Reader's gender` is not the patient's."""
    others = [header for table in tables for header in table if name_key(header) not in asked]
    for name, words in _TELLING_WORDS.items():
        is_found = any(optional_column(table, *NAMES[name]) is not None for table in tables)
        likely = [
            h for h in others if words & {*map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+", h))}
        ]
        if likely and not is_found:
            option = f'--column "{name}={likely[0]}"'
            yield Remark(text=f"If '{likely[0]}' is the patients' {name}, add {option}.")


def _split(found: Sequence[pd.Series]) -> pd.Series:
    """An image that any model learnt from, or was tuned on, cannot test them all."""
    splits = pd.Series(TEST, found[0].index, "str")
    for split in (VALIDATION, TRAIN):
        splits[np.logical_or.reduce([each == split for each in found])] = split
    return splits


def _ages(born: pd.Series, taken: pd.Series, files: Sequence[Joined]) -> pd.Series:
    ages = years_between(born, taken)
    if (bad := values.is_implausible(ages)).any():
        first = bad.idxmax()
        for file in files:
            days = file.table.columns.get((DESCRIPTION, _BORN))
            if days is not None and (days == born[first]).any():
                problem = f"gives an age of {ages[first]:.0f} on {taken[first]:%Y-%m-%d}."
                values.refuse(days.dt.date, days == born[first], f"{problem} Fix or blank it.")
    return ages


def _patients(ids: pd.Series, file: Joined, kept: NDArray) -> tuple[NDArray, NDArray]:
    """Each image's patient, numbered from 0, and fold. Without an id, the image stands in."""
    numbers = pd.factorize(ids, sort=True)[0]
    unknown = numbers < 0
    numbers[unknown] = numbers.max() + 1 + np.arange(unknown.sum())
    if unknown.any():
        for image in file.keys[IMAGE][:1]:
            ids = ids.fillna(image[kept])
        ids = ids.fillna(ids.index.to_series().astype("str"))
    return numbers, (FOLDS * hashed_uniform(ids, "audit")).astype(int)
