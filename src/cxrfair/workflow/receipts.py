"""What made each file of the results, kept beside them. It alone says whether one is current."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cxrfair.core.files import sha256_of, write_text
from cxrfair.core.storage import content_name

RECEIPTS = "receipts"

Files = Mapping[str, str | list[str]]
"""A rule's inputs or outputs, by name."""


class Receipt(BaseModel):
    mark: str
    """New each time the file is made, so that what was made from it before can tell."""
    made_by: str
    """A digest of the job's recipe and of its inputs' marks."""
    inputs: list[str]
    """Those inside the results."""
    stored: list[str]
    """The stored work that the job used."""


@dataclass(frozen=True)
class Receipts:
    """No path outside `root` and no date is recorded, so the results may be moved or copied."""

    root: Path

    def made_by(self, recipe: str, inputs: Files) -> str:
        marks = {
            name: list(map(self._mark, paths_of({name: each}))) for name, each in inputs.items()
        }
        return content_name(recipe=recipe, inputs=marks)

    def is_current(self, recipe: str, inputs: Files, outputs: Files) -> bool:
        receipts = [self.read(path) if path.exists() else None for path in paths_of(outputs)]
        if not (all(receipts) and all(path.exists() for path in paths_of(inputs))):
            return False
        return {each.made_by for each in receipts if each} == {self.made_by(recipe, inputs)}

    def read(self, path: Path) -> Receipt | None:
        try:
            return Receipt.model_validate_json(self._file(path).read_bytes())
        except (OSError, ValidationError, ValueError):
            return None

    def write(self, made_by: str, inputs: Files, outputs: Files, stored: Iterable[Path]) -> None:
        receipt = Receipt(
            mark=uuid.uuid4().hex,
            made_by=made_by,
            inputs=self._relative(paths_of(inputs)),
            stored=self._relative(sorted(stored)),
        )
        for path in paths_of(outputs):
            write_text(receipt.model_dump_json(), self._file(path))
        self._progress(paths_of(outputs)[0]).unlink(missing_ok=True)

    def withdraw(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._file(path).unlink(missing_ok=True)
            self._refusal(path).unlink(missing_ok=True)
            self._progress(path).unlink(missing_ok=True)

    def refuse(self, outputs: Files) -> None:
        """Note that the job failed for a reason that another attempt would meet again."""
        write_text("", self._refusal(paths_of(outputs)[0]))

    def was_refused(self, outputs: Files) -> bool:
        return any(self._refusal(path).exists() for path in paths_of(outputs))

    def note_progress(self, outputs: Files, done: float) -> None:
        """How far a running job has come. It is only a hint, so it is written the quick way."""
        with suppress(OSError):
            file = self._progress(paths_of(outputs)[0])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(str(done))

    def progress(self, outputs: Files) -> float | None:
        try:
            return float(self._progress(paths_of(outputs)[0]).read_text())
        except (OSError, ValueError):
            return None

    def outputs(self) -> Iterator[Path]:
        """Every file that has a receipt."""
        for file in sorted((self.root / RECEIPTS).rglob("[!.]*.receipt")):
            yield self.root / file.relative_to(self.root / RECEIPTS).with_suffix("")

    def _mark(self, path: Path) -> str:
        """A user's own file has no receipt, and goes by its content."""
        if receipt := self.read(path):
            return receipt.mark
        files = sorted(each for each in path.rglob("*") if each.is_file()) or [path]
        return content_name(files=list(map(sha256_of, files)))

    def _file(self, path: Path) -> Path:
        return self.root / RECEIPTS / f"{path.relative_to(self.root)}.receipt"

    def _refusal(self, path: Path) -> Path:
        return self._file(path).with_suffix(".refused")

    def _progress(self, path: Path) -> Path:
        return self._file(path).with_suffix(".progress")

    def _relative(self, paths: Iterable[Path]) -> list[str]:
        return [
            str(each.relative_to(self.root)) for each in paths if each.is_relative_to(self.root)
        ]


def paths_of(files: Files) -> list[Path]:
    return [
        Path(path)
        for each in files.values()
        for path in ([each] if isinstance(each, str) else each)
    ]
