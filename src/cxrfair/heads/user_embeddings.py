"""A user's own table of embeddings, matched to a dataset's images. No image is opened."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cxrfair.core import values
from cxrfair.core.columns import SYNONYMS, findings_in
from cxrfair.core.errors import UserError
from cxrfair.core.stored import read_frame, write_frame
from cxrfair.core.tables import Source, column, name_key, optional_column, read_table
from cxrfair.data.readers.layout import path_endings
from cxrfair.data.store import MISSING, OK, pixel_hash
from cxrfair.heads.embedding_table import write_embeddings

_ID_NAMES = ("image id", "image index", "dicom id", *SYNONYMS["path"])
# Left in, a label, an attribute or a row number would be learnt from as if it were in the image.
_NOT_DIMENSIONS = ("label", "target", "y", "index", "fold", "unnamed: 0", "__index_level_0__")


def import_embeddings(*, manifest: Path, file: Path, index: Path, embeddings: Path) -> None:
    """Store the dataset's rows of `file`, and an index like that of an image store."""
    images = read_frame(manifest)
    files, features = match_embeddings(images, file)
    write_frame(files, index)
    write_embeddings(files[files["status"] == OK].reset_index(drop=True), features, embeddings)


def match_embeddings(images: pd.DataFrame, file: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The index, row for row with `images`, and the features of those that have some."""
    ids, features = _read(file, images)
    rows = _rows_for(images, ids)
    if (rows < 0).all():
        raise UserError(
            f"{file} names none of the dataset's images. Its first is '{ids.iloc[0]}', and the "
            f"dataset's is '{images['image_id'].iloc[0]}'. Give both the same names."
        )
    features = features[rows[rows >= 0]]
    files = images[["image_id"]].assign(status=np.where(rows >= 0, OK, MISSING))
    files["problem"] = (f"{file} has no row for " + files["image_id"] + ".").mask(rows >= 0)
    files["content_hash"] = pd.Series(map(pixel_hash, features), files.index[rows >= 0], "str")
    return files, features


def _read(file: Path, images: pd.DataFrame) -> tuple[pd.Series, np.ndarray]:
    table = _read_parquet(file) if file.suffix.lower() in (".parquet", ".pq") else read_table(file)
    ids = optional_column(table, *_ID_NAMES)
    ids = values.parse_ids(column(table, "path") if ids is None else ids)
    usual = (name for names in SYNONYMS.values() for name in names)
    known = [*usual, *_ID_NAMES, *_NOT_DIMENSIONS, *images.columns, *findings_in(images.columns)]
    others = set(map(name_key, [*known, "content_hash"]))
    names = [name for name in table if name_key(name) not in others]
    if not names or table.empty:
        raise UserError(
            f"{file} has no numbers. Give it a row per image and a column per dimension."
        )
    _refuse_strays(names, file)
    names.sort(key=lambda name: list(map(int, re.findall(r"\d+", name))))
    features = np.column_stack([_numbers(table[name]) for name in names]).astype(np.float32)
    if (broken := ~np.isfinite(features).all(axis=1)).any():
        values.refuse(
            ids, broken, "lacks a number in its embedding. Fill it in, or delete the row."
        )
    print(f"{file}: {features.shape[1]} dimensions, from the columns {names[0]} to {names[-1]}.")
    return ids, features


def _read_parquet(file: Path) -> pd.DataFrame:
    """With its own types, since an embedding is too many numbers to pass through text."""
    try:
        table = pd.read_parquet(file)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {file}: {error}. Save it again.") from None
    table = table.reset_index(drop=table.index.name is None).rename(columns=str)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name=Source(str(file))))


def _refuse_strays(names: list[str], file: Path) -> None:
    """Dimensions are named alike, as `f0`, `f1` and so on. Any other column is in doubt."""
    if len(repeated := pd.Index(names)[pd.Index(names).duplicated()]):
        raise UserError(f"{file} has several columns '{repeated[0]}'. Give each its own number.")
    stems = pd.Series(names).str.replace(r"\d+", "", regex=True)
    if len(strays := stems[stems != stems.mode()[0]]):
        raise UserError(
            f"{file}: the column '{names[strays.index[0]]}' is not named like the others. "
            "Keep only the image's name and the embedding, with columns such as f0, f1, f2."
        )


def _numbers(cells: pd.Series) -> np.ndarray:
    """A column of numbers, or the columns of one that holds a list in each row."""
    if cells.dtype == object and any(isinstance(each, np.ndarray) for each in cells):
        rows = cells.map(_flat)
        if (odd := (lengths := rows.map(len)) != lengths.mode()[0]).any():
            values.refuse(cells.astype("str"), odd, "is not as long as the other embeddings.")
        return np.stack(rows.to_list())
    is_typed = pd.api.types.is_numeric_dtype(cells)
    return (cells if is_typed else values.parse_numbers(cells)).to_numpy(float, na_value=np.nan)


def _flat(embedding: np.ndarray | None) -> np.ndarray:
    """A network's output is often saved as a batch of one."""
    if embedding is None:
        return np.empty(0)
    return embedding[0] if embedding.dtype == object and len(embedding) == 1 else embedding


def _rows_for(images: pd.DataFrame, ids: pd.Series) -> np.ndarray:
    """Each image's row, or -1. A name may have other folders before it, or another extension."""
    whole, by_ending = defaultdict(list), defaultdict(list)
    for row, endings in enumerate(map(path_endings, ids)):
        whole[endings[0]].append(row)
        for ending in endings:
            by_ending[ending].append(row)
    rows = np.full(len(images), -1)
    for at, (image_id, path) in enumerate(images[["image_id", "path"]].itertuples(index=False)):
        own = path_endings(image_id)
        longer = [each for each in path_endings(path) if each.count("/") >= len(own)]
        tried = [*(by_ending.get(each) for each in [*longer, own[0]]), *map(whole.get, own[1:])]
        found = next(filter(None, tried), [-1])
        if len(found) > 1:
            problem = f"is one of {len(found)} rows that could be {image_id}. Keep one of them."
            values.refuse(ids, np.isin(np.arange(len(ids)), found), problem)
        rows[at] = found[0]
    if (shared := np.bincount(rows[rows >= 0], minlength=len(ids)) > 1).any():
        values.refuse(ids, shared, "could be several of the dataset's images. Give its folder too.")
    return rows
