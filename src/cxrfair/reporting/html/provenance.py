"""What made a report: versions, commit, hardware and settings, with no path or host name."""

import hashlib
import os
import platform
import re
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

import cxrfair

AUDIT_LIBRARIES = ("numpy", "pandas", "scipy", "matplotlib")
STUDY_LIBRARIES = (
    *AUDIT_LIBRARIES,
    *("snakemake", "torch", "timm", "torchxrayvision", "scikit-learn", "xgboost-cpu", "xgboost"),
)
HIDDEN_PATH = "(path hidden)"


def environment(libraries: tuple[str, ...]) -> dict[str, str]:
    versions = [f"Python {platform.python_version()}"]
    for library in libraries:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return {
        "Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "cxrfair": f"{cxrfair.__version__}, {_commit()}",
        "Libraries": ", ".join(versions),
        "Hardware": f"{_processor()}, {os.cpu_count()} CPUs, {platform.system()}",
    }


def settings_text(settings: dict[str, Any]) -> str:
    """A model dump as YAML. Paths can name people and studies, so none is shown."""
    return yaml.safe_dump(_without_paths(settings), sort_keys=False, allow_unicode=True)


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_paths(each) for each in value]
    if isinstance(value, Path):
        return HIDDEN_PATH
    if isinstance(value, str) and re.search(r"[/\\]", value):
        plugin = re.fullmatch(r".*\.py(:\w+)", value)
        return HIDDEN_PATH + (plugin[1] if plugin else "")
    return value


def _commit() -> str:
    # Named outright, or git would find any repository that an installed copy happens to lie in.
    checkout = Path(cxrfair.__file__).parents[2]
    describe = ["git", "describe", "--always", "--abbrev=12", "--dirty= with local changes"]
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            done = subprocess.run(
                describe, cwd=checkout, capture_output=True, text=True, check=True
            )
            return f"commit {done.stdout.strip()}"
    return "commit unknown"


def _processor() -> str:
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.machine()


def templates_digest() -> str:
    """Changes when a template does, which a digest of the code would miss."""
    files = sorted(Path(__file__).with_name("templates").iterdir())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
