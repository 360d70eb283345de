"""Finding the stored work that a config no longer uses."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cxrfair.core.errors import UserError
from cxrfair.core.storage import LOCKS, STORED
from cxrfair.workflow.invocation import Invocation
from cxrfair.workflow.origins import ORIGINS, origin_file
from cxrfair.workflow.progress.wording import rough_size
from cxrfair.workflow.receipts import Receipts


def unused_work(invocation: Invocation) -> dict[str, list[Path]]:
    """Files, by the folder of the results that holds their kind."""
    root, jobs = invocation.config().results, invocation.jobs()
    if waiting := sum(job.must_run for job in jobs):
        raise UserError(
            f"{root} has {waiting:,} jobs still to run for this config, and they may need stored "
            "work. Finish the run, and then clean."
        )
    planned = {path for job in jobs for path in job.outputs}
    receipts = filter(None, map(Receipts(root).read, planned))
    used = {root / path for receipt in receipts for path in receipt.stored}
    needed = planned | {folder for path in planned for folder in path.parents}
    found = {
        f"{STORED}/{kind.name}": [file for file in _files_below(kind) if file not in used]
        for kind in sorted(root.glob(f"{STORED}/*"))
        if kind.name not in (LOCKS, ORIGINS)
    }
    stores = [*root.glob("datasets/*/store*"), *root.glob("datasets/*/embeddings-*")]
    for name, folders in {"datasets": stores, "weights": list(root.glob("weights/*"))}.items():
        found[name] = [f for each in folders if each not in needed for f in _files_below(each)]
    return {name: files for name, files in found.items() if files}


def describe(results: Path, kind: str, files: list[Path]) -> Iterator[str]:
    """A kind of unused work, and under it a line for each run or folder."""
    yield f"{results / kind}: {_amount(files)}"
    by_origin = defaultdict(list)
    for file in files:
        by_origin[_origin(results, kind, file)].append(file)
    for origin, own in sorted(by_origin.items()):
        made = time.localtime(max(file.stat().st_mtime for file in own))
        yield f"  {origin}: {_amount(own)}, last written {time.strftime('%Y-%m-%d %H:%M', made)}"


def _origin(results: Path, kind: str, file: Path) -> str:
    """The run that made it, or else the folder that it lies in."""
    if (note := _note_on(results, file)).exists():
        return note.read_text(encoding="utf-8")
    inner = file.relative_to(results / kind)
    return str(inner.parent if inner.parent.parts else inner).partition("/model")[0]


def _note_on(results: Path, file: Path) -> Path:
    return origin_file(results / STORED, file)


def _amount(files: list[Path]) -> str:
    size = rough_size(sum(file.stat().st_size for file in files))
    return f"{len(files):,} files, {size}" if len(files) > 1 else f"1 file, {size}"


def delete(results: Path, files: list[Path]) -> None:
    """And the notes on their origin, and the folders that this leaves empty."""
    notes = (_note_on(results, file) for file in files if file.is_relative_to(results / STORED))
    for file in [*files, *{note for note in notes if note.exists()}]:
        file.unlink()
        with suppress(OSError):  # The folder still holds something.
            os.removedirs(file.parent)


def _files_below(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.rglob("*")) if path.is_file())
