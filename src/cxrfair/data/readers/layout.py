"""Find a download's files, however it was unpacked."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cxrfair.errors import UserError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".dcm", ".dicom", ".tif", ".tiff")


class Download:
    """The files near the top of a dataset's folder. Folders of images are not entered."""

    def __init__(self, root: Path, *, skip: str, source: str, depth: int = 5) -> None:
        """`skip` matches the names of image folders, and `source` says where to get the data."""
        self.root, self.source = root, source
        if not root.is_dir():
            raise UserError(
                f"Cannot find the folder {root}. Set data_dir or the dataset's root. {source}"
            )
        self.files: list[Path] = []
        self.skipped: list[Path] = []
        level = [root]
        for _ in range(depth):
            entries = [entry for folder in level for entry in _visible(folder)]
            self.files += [Path(entry) for entry in entries if entry.is_file()]
            folders = [Path(entry) for entry in entries if entry.is_dir()]
            self.skipped += [path for path in folders if re.fullmatch(skip, path.name, re.I)]
            level = [path for path in folders if not re.fullmatch(skip, path.name, re.I)]

    def find(self, *names: str) -> Path | None:
        """The topmost file with the first of `names` that exists, gzipped or not, in any case."""
        for name in names:
            pattern = re.compile(re.escape(name).replace(r"\*", ".*") + r"(\.gz)?", re.I)
            for path in self.files:
                if pattern.fullmatch(path.name):
                    return path
        return None

    def require(self, *names: str, source: str | None = None) -> Path:
        """Like `find`, but a missing file is an error that says where to get it."""
        path = self.find(*names)
        if path is None:
            raise UserError(f"Cannot find {names[0]} in {self.root}. {source or self.source}")
        return path


def files_below(folder: Path) -> Iterator[str]:
    """Every file below `folder`, in a fixed order. Links are followed, but not in circles."""
    seen = set()
    pending = [folder]
    while pending:
        current = pending.pop()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        entries = _visible(current)
        yield from (entry.path for entry in entries if not entry.is_dir())
        pending += [Path(entry) for entry in reversed(entries) if entry.is_dir()]


def without_image_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in IMAGE_SUFFIXES else name


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without what macOS, Excel and file systems leave behind."""
    litter = (".", "~$", "__MACOSX", "lost+found")
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(litter)]
    return sorted(visible, key=lambda entry: entry.name)
