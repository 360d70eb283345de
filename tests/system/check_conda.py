"""`make check-conda`: every rule runs in its own environment, and sees none of the host's."""

import json
import subprocess

import numpy as np
import pytest

from cxrfair.workflow.location import PIPELINE
from tests.projects import Project, metrics


def test_the_workflow_runs_under_conda(tmp_path, use_conda):
    project = Project(tmp_path)
    every_head = {
        "heads": ["xgboost", "balanced_forest"],
        "backbones": {
            "published": {"network": {"architecture": "resnet18.a1_in1k", "image_size": 32}}
        },
    }
    output = project.run(*use_conda, changes={"head_study": every_head})
    assert output.count("Activating conda environment") > 50
    assert np.isfinite(metrics(project.results)["auc"]).all()
    assert (project.results / "report.html").exists()


@pytest.mark.parametrize("module", ["snakemake", "cxrfair"])
def test_the_hosts_packages_are_hidden(module):
    pythons = list((PIPELINE / ".snakemake/conda").glob("*/bin/python"))
    assert len(pythons) >= 2
    code = f"import importlib.util as u; print(str(u.find_spec({module!r}) is None).lower())"
    assert all(
        json.loads(subprocess.check_output([python, "-c", code], cwd="/")) for python in pythons
    )
