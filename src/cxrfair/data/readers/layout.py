"""Find a download's files, however it was unpacked."""

import gzip
import hashlib
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from cxrfair.core.errors import UserError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".dcm", ".dicom")
_DEPTH = 6  # As far as physionet.org/files/mimiciv/3.1/hosp/patients.csv.gz.


class Download:
    """The files near the top of a dataset's folder. Folders of images are not entered."""

    def __init__(
        self,
        root: Path,
        *,
        skip: str,
        source: str,
    ) -> None:
        """`skip` matches the names of image folders, and `source` says where to get the data."""
        self.root, self.source = root, source
        if not root.is_dir():
            raise UserError(
                f"Cannot find the folder {root}. Set data_dir or the dataset's root. {source}"
            )
        self.files: list[Path] = []
        self.skipped: list[Path] = []
        level = [root]
        for _ in range(_DEPTH):
            entries = [entry for folder in level for entry in visible_entries(folder)]
            self.files += [Path(entry) for entry in entries if entry.is_file()]
            folders = [Path(entry) for entry in entries if entry.is_dir()]
            self.skipped += [path for path in folders if re.fullmatch(skip, path.name, re.I)]
            level = [path for path in folders if not re.fullmatch(skip, path.name, re.I)]

    def matches(self, name: str) -> list[Path]:
        """The files called `name`, gzipped or not and in any case, topmost first."""
        pattern = re.compile(re.escape(name).replace(r"\*", ".*") + r"(\.gz)?", re.I)
        return [path for path in self.files if pattern.fullmatch(path.name)]

    def find(self, *names: str) -> Path | None:
        """The file with the first of `names` that exists. Namesakes that differ are an error."""
        for name in names:
            if found := self.matches(name):
                remedy = "Set the dataset's root to the right one's folder, or move the others out."
                return only_one(found, remedy)
        return None

    def require(self, *names: str, source: str | None = None) -> Path:
        """Like `find`, but a missing file is an error that says where to get it."""
        path = self.find(*names)
        if path is None:
            raise UserError(f"Cannot find {names[0]} in {self.root}. {source or self.source}")
        return path


def only_one(candidates: list[Path], remedy: str) -> Path:
    """The first of the files, provided that the others are copies of it."""
    first, *others = candidates
    for other in others:
        if _content_digest(other) != _content_digest(first):
            raise UserError(f"{first} and {other} differ, and either could be meant. {remedy}")
    return first


def _content_digest(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except (EOFError, OSError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Download it again, or delete it.") from error


def locate_images(names: pd.Series, folders: list[Path], usual: Path, suffix: str) -> pd.Series:
    """Paths for `names`, which start at one of `folders` and lack an extension.

    Opening every folder takes minutes on a network disk, so the folders that share a parent are
    taken to share an extension. An image with no folder gets the `usual` parent and `suffix`.
    """
    siblings = defaultdict(list)
    for folder in folders:
        siblings[folder.parent].append(folder)
    places = [(parent, own) for parent in siblings if (own := _image_suffix(siblings[parent]))]
    places.sort(key=lambda place: IMAGE_SUFFIXES.index(place[1].lower()))

    tops = names.str.replace("/.*", "", regex=True)
    paths = pd.Series(None, names.index, dtype="str")
    for parent, own_suffix in places:
        here = tops.isin([folder.name for folder in siblings[parent]]).to_numpy(copy=True)
        # A patient's images can be divided between two archives.
        disputed = here & paths.notna().to_numpy()
        here[disputed] = [not Path(path).exists() for path in paths[disputed]]
        paths = paths.mask(here, f"{parent}/" + names + own_suffix)
    return paths.mask(paths.isna(), f"{usual}/" + names + suffix)


def _image_suffix(folders: list[Path]) -> str | None:
    files = (path for folder in folders for path in files_below(folder))
    suffixes = (Path(path).suffix for path in islice(files, 1000))
    return next((suffix for suffix in suffixes if suffix.lower() in IMAGE_SUFFIXES), None)


def files_below(folder: Path) -> Iterator[str]:
    """Every file below `folder`, in a fixed order. Links are followed, but not in circles."""
    seen = set()
    pending = [folder]
    while pending:
        current = pending.pop()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        entries = visible_entries(current)
        yield from (entry.path for entry in entries if not entry.is_dir())
        pending += [Path(entry) for entry in reversed(entries) if entry.is_dir()]


def without_image_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in IMAGE_SUFFIXES else name


def path_endings(path: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`, for `A/B/C.png`."""
    parts = without_image_suffix(path.replace("\\", "/")).casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def visible_entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without what macOS, Excel and file systems leave behind."""
    litter = (".", "~$", "__MACOSX", "lost+found")
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(litter)]
    return sorted(visible, key=lambda entry: entry.name)
