"""The files of docs/extending.md, as a reader of that page would save them."""

import re

import pandas as pd

from cxrfair.workflow.location import PIPELINE
from tests import trees

PAGE = (PIPELINE / "docs/extending.md").read_text()


def save_examples(folder):
    for text, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", PAGE, re.DOTALL):
        assert len(text.splitlines()) < 40
        (folder / name).write_text(text)


def write_registry(folder):
    """Data for the page's reader. Returns a row per image."""
    root = folder / "data/registry"
    truth = trees.hospital(root, patients=150)
    registry = {
        "file": [str(path.relative_to(root)) for path in truth["path"]],
        "patient": truth["patient_id"],
        "age": truth["age"],
        "edema": truth["Edema_label"],
    }
    pd.DataFrame(registry).to_json(root / "registry.json")
    return truth
