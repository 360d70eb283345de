"""A digest of the code behind a step, so that editing it re-runs just what it affects."""

import ast
import hashlib
from functools import cache
from pathlib import Path

from cxrfair.plugins import source_file

PACKAGE = Path(__file__).parents[1]
# Settings reach a job as values, and these others cannot change a result.
_WITHOUT_EFFECT = ("cxrfair.config", "cxrfair.errors", "cxrfair.files", "cxrfair.plugins")


@cache
def code_digest(*references: str) -> str:
    """Covers the files that define `references`, and all of cxrfair that those import.

    Comments, docstrings and layout do not count: rewording should not cost weeks of training.
    """
    seen: set[Path] = set()
    pending = [source_file(reference) for reference in references]
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            pending += _parse(path)[1]
    return hashlib.sha256("".join(sorted(_parse(path)[0] for path in seen)).encode()).hexdigest()[
        :16
    ]


@cache
def _parse(path: Path) -> tuple[str, list[Path]]:
    """A file's own digest, and the files that it imports from cxrfair or from its own folder."""
    tree = ast.parse(path.read_bytes(), str(path))
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [str(node.module), *(f"{node.module}.{each.name}" for each in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [each for each in node.body if not _is_docstring(each)]
    is_users = not path.is_relative_to(PACKAGE)
    candidates = []
    for module in modules:
        if module.startswith("cxrfair.") and not module.startswith(_WITHOUT_EFFECT):
            location = PACKAGE.parent.joinpath(*module.split("."))
            candidates += [location.with_suffix(".py"), location / "__init__.py"]
        elif is_users:
            candidates.append(path.parent.joinpath(*module.split(".")).with_suffix(".py"))
    digest = hashlib.sha256(ascii(_essence(tree)).encode()).hexdigest()
    return digest, [each for each in candidates if each.is_file()]


def _essence(node: object) -> object:
    """A syntax tree without the empty fields in which Python's versions differ."""
    if isinstance(node, ast.AST):
        fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
        return type(node).__name__, _essence(list(fields.values())), *fields
    return list(map(_essence, node)) if isinstance(node, list) else node


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
