"""Files that are written whole or not at all."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

_FORMULA = r"^([=+\-@\t\r])"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial.{path.name}")
    remove(scratch)
    try:
        yield scratch
        if scratch.is_dir():
            remove(path)
        else:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def copy_folder(source: Path, copy: Path) -> None:
    """Share the files where the disk can: every head of a study holds the same backbone."""

    def link(file: str, name: str) -> None:
        try:
            os.link(file, name)
        except OSError:
            shutil.copyfile(file, name)

    shutil.copytree(source, copy, ignore=shutil.ignore_patterns(".*"), copy_function=link)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = frame.apply(_without_formulas)
    safe = safe.rename(columns=lambda name: re.sub(_FORMULA, r"'\1", str(name)))
    return safe.to_csv(index=False, lineterminator="\n")


def _without_formulas(column: pd.Series) -> pd.Series:
    if column.dtype in ("str", "category"):  # Many times quicker than cell by cell.
        return column.astype("str").str.replace(_FORMULA, r"'\1", regex=True)
    return column.replace(_FORMULA, r"'\1", regex=True)
