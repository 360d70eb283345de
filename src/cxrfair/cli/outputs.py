"""A command may replace what it wrote before, but no other file."""

from collections.abc import Sequence
from pathlib import Path

from cxrfair.core.errors import UserError

# Whose folder it is, by the first of these that it holds.
_OWNERS = {"receipts": "a study", "correction.json": "a correction", "report.html": "an audit"}


def overwrites(written: Sequence[Path], read: Sequence[Path]) -> bool:
    return any(a.samefile(b) for a in written if a.exists() for b in read if b.exists())


def refuse_taken_folder(
    out: Path, writer: str, written: Sequence[Path], read: Sequence[Path]
) -> None:
    if out.is_file() or overwrites(written, read):
        raise UserError(f"--out {out} would overwrite a file of yours. Name another folder.")
    owner = next((each for name, each in _OWNERS.items() if (out / name).exists()), writer)
    if owner != writer:
        raise UserError(f"--out {out} holds another report, such as {owner}'s. Name a new folder.")
