"""docs/extending.md, run as it is written."""

import os
import re
import subprocess
import sys

import pytest

from cxrfair.workflow.supervision import JOBS_FILE_VARIABLE, PLANNED_JOBS
from tests.tutorial import PAGE, save_examples


@pytest.fixture
def folder(tmp_path):
    save_examples(tmp_path)
    return tmp_path


def test_a_users_method_head_and_reader_reach_the_tables(folder):
    subprocess.run([sys.executable, "make_registry.py"], cwd=folder, check=True)

    def run(*extra):
        """The folders of the runs that it trains or fits."""
        (command,) = re.findall(r"^cxrfair (run .*)$", PAGE, re.MULTILINE)
        start = [sys.executable, "-c", "from cxrfair.cli import main; main()"]
        # The test config's other runs have their own tests.
        (folder / "less.yaml").write_text(
            "{study: null, head_study: {retraining: [], combined: []}}"
        )
        done = subprocess.run(
            [*start, *command.split(), "less.yaml", *extra],
            cwd=folder,
            env=os.environ | {JOBS_FILE_VARIABLE: "jobs.json"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        jobs = PLANNED_JOBS.validate_json((folder / "jobs.json").read_bytes())
        return {
            job.wildcards["run"].split("/")[-2]
            for job in jobs
            if job.must_run and "run" in job.wildcards
        }

    run()
    results = folder / "results/mine"
    for name, label in {
        "age_separation": "Rare ages + Nearest mean",
        "head_gaps": "Nearest mean",
        "comparisons": "blinkered",
    }.items():
        assert label in (results / f"tables/{name}.md").read_text()
    assert "Rare ages" in (results / "report.html").read_text()
    assert "mean_logit" in next(results.glob("age/**/rare_ages/seed0/history.csv")).read_text()
    printed = subprocess.check_output([sys.executable, "my_notebook.py"], cwd=folder, text=True)
    assert float(printed.split()[-1]) == pytest.approx(1, abs=1e-3)

    with (folder / "my_method.py").open("a") as file:
        file.write("EDITED = True\n")
    assert run("--dry-run") == {"rare_ages", "rare_ages+nearest_mean"}


def test_the_penalty_in_a_users_own_loop_lowers_age_dependence(folder):
    printed = subprocess.check_output([sys.executable, "my_loop.py"], cwd=folder, text=True).split()
    assert float(printed[-1]) < 0.5 * float(printed[0])
