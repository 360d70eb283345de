"""Stored files: written whole or not at all, and stamped with their format's version."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from cxrfair.errors import UserError

FORMAT_VERSION = 1
_FORMULA = r"^([=+\-@\t\r])"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial.{path.name}")
    _remove(scratch)
    try:
        yield scratch
        if scratch.is_dir():
            _remove(path)
        else:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        _remove(scratch)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_version(stamp: Mapping[Any, Any], path: Path) -> None:
    """Refuse what a newer release stored, rather than misread it."""
    if stamp.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise UserError(f"{path} was written by a newer cxrfair. Upgrade cxrfair to open it.")


def write_frame(frame: pd.DataFrame, path: Path, **notes: Any) -> None:
    """Store a table as Parquet. JSON-able `notes` come back in `attrs`, beside those it had."""
    stamped = frame.copy(deep=False)
    stamped.attrs = {**frame.attrs, **notes, "format_version": FORMAT_VERSION}
    with atomic(path) as scratch:
        stamped.to_parquet(scratch, index=False)


def read_frame(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Open a table that `write_frame` stored."""
    frame = pd.read_parquet(path, columns=columns)
    check_version(frame.attrs, path)
    return frame


def write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = frame.replace(_FORMULA, r"'\1", regex=True)
    safe = safe.rename(columns=lambda name: re.sub(_FORMULA, r"'\1", str(name)))
    return safe.to_csv(index=False, lineterminator="\n")
