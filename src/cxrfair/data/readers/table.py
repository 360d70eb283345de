"""A hospital's own data: a table with a row per image, and a folder of images."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from cxrfair.core import values
from cxrfair.core.columns import SYNONYMS, label_column
from cxrfair.core.errors import UserError
from cxrfair.core.tables import column, name_key, optional_column, read_table, source
from cxrfair.data.readers import nih
from cxrfair.data.readers.base import Reader
from cxrfair.data.readers.layout import files_below, path_endings
from cxrfair.data.readers.shared import CHEXPERT_FINDINGS
from cxrfair.data.tag_survey import survey_tags, views_named


class TableReader(Reader):
    @property
    def credit(self) -> str:  # type: ignore[override]
        return self.settings.credit

    def tables(self) -> list[Path]:
        path = self.root / self.settings.table.expanduser()
        if not path.is_file():
            raise UserError(f"Cannot find {path}. Check data_dir and the dataset's root and table.")
        return [path]

    def read(self) -> pd.DataFrame:
        table = self._read_table()
        cells = self._mapped_columns(table)
        folder = self.root / self.settings.images.expanduser()
        paths = _find_images(cells.pop("path"), folder)
        self.tag_survey = survey_tags(paths)
        cells = self._with_tags(cells, self.tag_survey.details)
        if "patient_id" not in cells:
            raise UserError(
                f"{source(table)} has no patient_id column, which keeps each patient in one "
                f"split. Name yours under the dataset's `columns`. It has: {_header(table)}."
            )

        parsers: dict[str, Callable[[pd.Series], pd.Series]] = {
            "patient_id": values.parse_ids,
            "age": partial(values.parse_ages, keep_implausible=True),
            "sex": values.parse_sex,
            "split": values.parse_splits,
        }
        codes = self.settings.values
        images = {"path": paths, "image_id": paths.str.removeprefix(f"{folder}{os.sep}")}
        for name, own in cells.items():
            translated = values.translate(own, getattr(codes, name, {}))
            images[name] = parsers[name](translated) if name in parsers else translated
        for finding, own in self._finding_columns(table).items():
            images[label_column(finding)] = values.parse_labels(values.translate(own, codes.label))
        rows = pd.DataFrame(self.own_columns(table) | images, table.index)
        return rows.rename(columns={"split": "official_split"})

    def _with_tags(
        self, cells: dict[str, pd.Series], tags: dict[str, pd.Series]
    ) -> dict[str, pd.Series]:
        """DICOM tags stand in for columns that the table lacks, and for views that it omits."""
        if not tags:
            return cells
        merged = tags | cells
        views = values.translate(merged["view"], self.settings.values.view)
        # A word such as "supine" or "portable" says how the film was taken, not from which side.
        is_unnamed = views.notna() & views_named(views).isna() & views_named(tags["view"]).notna()
        merged["view"] = merged["view"].mask(
            values.is_blank(merged["view"]) | is_unnamed, tags["view"]
        )
        if "sex" not in cells:
            merged["sex"] = self._readable_sexes(tags["sex"])
        return merged

    def _readable_sexes(self, tags: pd.Series) -> pd.Series:
        """Nobody can correct a tag as they would a cell, so a bad one does not stop the run."""
        for tag in tags.dropna().unique():
            try:
                values.parse_sex(values.translate(pd.Series([tag]), self.settings.values.sex))
            except UserError:
                self.notes.append(
                    f"The PatientSex {tag!r} of {(tags == tag).sum():,} images counts as unknown. "
                    "If it is a code, give its meaning under the dataset's `values`."
                )
                tags = tags.mask(tags == tag)
        return tags

    def _read_table(self) -> pd.DataFrame:
        named = [*self.settings.findings.values(), *self.settings.columns.model_dump().values()]
        usual = [name for names in SYNONYMS.values() for name in names]
        # Without a list of findings, any column might be one.
        wanted = (
            [*filter(None, named), *usual, *self.own_attributes] if self.settings.findings else None
        )
        return read_table(self.tables()[0], wanted, sheet=self.settings.sheet)

    def _mapped_columns(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        found = {
            name: column(table, own) if own else optional_column(table, *SYNONYMS[name])
            for name, own in self.settings.columns
        }
        if not self.settings.columns.view and found["view"] is not None:
            # Where the device left `ViewPosition` blank, a `Projection` column often has the view.
            for name in SYNONYMS["view"]:
                if (other := optional_column(table, name)) is not None:
                    found["view"] = found["view"].mask(values.is_blank(found["view"]), other)
        if found["path"] is None:
            raise UserError(
                f"{source(table)} has no path column with each image's file. Name yours under "
                f"the dataset's `columns`. It has: {_header(table)}."
            )
        return {name: cells for name, cells in found.items() if cells is not None}

    def _finding_columns(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        names = self.settings.findings or self._recognised_findings(table)
        if not names:
            raise UserError(
                f"{source(table)} has no column named after a finding. Name yours under the "
                f"dataset's `findings`, as in `Cardiomegaly: my_column`. It has: {_header(table)}."
            )
        return {finding: column(table, own) for finding, own in names.items()}

    def _recognised_findings(self, table: pd.DataFrame) -> dict[str, str]:
        """Each finding's column. A name of NIH's alone, such as Mass, must also hold labels."""
        known = {name_key(finding): finding for finding in CHEXPERT_FINDINGS}
        names: dict[str, str] = {}
        others = []
        for own in table.columns:
            finding = own[: -len("_label")] if own.lower().endswith("_label") else own
            if finding == own and name_key(own) not in known:
                if _holds_labels(column(table, own), self.settings.values.label):
                    others.append(own)
            elif (first := names.setdefault(known.get(name_key(finding), finding), own)) != own:
                raise UserError(
                    f"{source(table)} has both '{first}' and '{own}'. Choose one under the "
                    f"dataset's `findings`, as in `{finding}: {own}`."
                )
        for own in others:
            if name_key(own) in nih.FINDING_BY_KEY:
                names.setdefault(nih.FINDING_BY_KEY[name_key(own)], own)
        used = {name_key(own) for own in (*names.values(), *self.own_attributes)}
        if unused := [own for own in others if name_key(own) not in used]:
            self.notes.append(
                f"Not read as findings: {', '.join(unused)}. If any is one, list every finding "
                "under the dataset's `findings`."
            )
        return names


def _holds_labels(cells: pd.Series, codes: Mapping[str, str | None]) -> bool:
    try:
        return bool(values.parse_labels(values.translate(cells, codes)).notna().any())
    except UserError:
        return False


def _header(table: pd.DataFrame) -> str:
    return ", ".join(source(table).header[:40])


def _find_images(cells: pd.Series, folder: Path) -> pd.Series:
    """The file that each cell names. One that is not found keeps its path, to be reported."""
    written = values.parse_ids(cells).str.replace("\\", "/")
    paths = written.map(lambda name: str(folder / name)).astype("str")
    exists = paths.map(os.path.isfile).astype(bool)
    lost = written[~exists]
    # A study of embeddings from a file needs no folder of images.
    if lost.empty or not folder.is_dir():
        return paths

    # A cell may leave out folders or the extension, or carry another computer's folders.
    whole, by_ending = defaultdict(list), defaultdict(list)
    for path in files_below(folder):
        endings = path_endings(Path(path).relative_to(folder).as_posix())
        whole[endings[0]].append(path)
        for ending in endings:
            by_ending[ending].append(path)
    # If most paths like it are right as written, a namesake further down is a mask or a preview.
    is_whole = exists.groupby(written.str.count("/")).transform("mean") >= 0.5
    found = {}
    for row, endings in lost.map(path_endings).items():
        further_down = [] if is_whole[row] else by_ending.get(endings[0])
        matches = further_down or next((whole[e] for e in endings if e in whole), [])
        if len(matches) > 1:
            problem = f"could be {matches[0]} or {matches[1]}. Give its folder and extension."
            values.refuse(cells, cells.index == row, problem)
        if matches:
            found[row] = matches[0]
    return pd.Series(found, dtype="str").reindex(paths.index).fillna(paths)
