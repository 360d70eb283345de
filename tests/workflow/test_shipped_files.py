import os

import pytest
from typer.testing import CliRunner

from cxrfair.cli import app
from cxrfair.workflow.location import PIPELINE


@pytest.mark.parametrize("joint", [" ", "="])
def test_run_finds_a_shipped_config_from_any_folder(joint, tmp_path, monkeypatch):
    commands = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "execv", lambda program, words: commands.append(" ".join(words)))
    CliRunner().invoke(app, f"run --full-output --configfile{joint}config/paper.yaml -n")
    assert commands[0].endswith(f"--configfile{joint}{PIPELINE}/config/paper.yaml -n")
