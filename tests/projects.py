"""A copy of the project in which a test may run the workflow and edit anything."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pandas as pd
import yaml

from cxrfair.workflow.location import PIPELINE


class Project:
    def __init__(self, root):
        self.root, self.results = root, root / "results/test"
        for name in ("src", "workflow", "config", "envs", "profiles"):
            shutil.copytree(PIPELINE / name, root / name)
        shutil.copy(PIPELINE / "Snakefile", root)

    def command(self, *arguments, changes=None):
        """Snakemake on the test config. `changes` are merged into it."""
        (self.root / "changes.yaml").write_text(yaml.safe_dump({"name": "test", **(changes or {})}))
        files = ["--configfile", "config/test.yaml", "changes.yaml"]
        return [sys.executable, "-m", "snakemake", *files, "--cores", "all", *arguments]

    def run(self, *arguments, changes=None, succeeds=True, environment=None):
        done = subprocess.run(
            self.command(*arguments, changes=changes),
            cwd=self.root,
            env=os.environ | (environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
        return done.stdout

    def planned(self, *arguments, **changes):
        """How many jobs of each rule a run would start."""
        output = self.run("--dry-run", *arguments, changes=changes)
        return Counter(re.findall(r"^(?:local)?rule (\w+):$", output, re.MULTILINE))


def metrics(results):
    """Every run's results, less the time that it took."""
    tables = [pd.read_csv(results / f"tables/{name}_runs.csv") for name in ("age", "head")]
    return pd.concat(tables, ignore_index=True).drop(columns="seconds")
