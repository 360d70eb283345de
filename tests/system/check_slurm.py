"""`make check-slurm`: the profile on a real Slurm, with conda and a job that is killed.

The config is edited before the retry, which has to keep the settings that the run started with.

The temporary folder must be shared with the compute nodes: set TMPDIR if /tmp is not.
"""

import re
import subprocess
import time

import pandas as pd

from tests.projects import Project

# Long enough for the training to be caught in the middle.
CHANGES = {
    "age_study": {"method_settings": {"slope": {"training": {"epochs": 150}}}},
    "compute": {"device": "cpu", "checkpoint_seconds": 1},
}
RUN = "age/site_a-pleural_effusion/split0/gamma4/methods/slope/seed0"


def test_a_killed_job_is_retried_and_resumes(tmp_path, use_conda, request):
    project, local = Project(tmp_path / "cluster"), Project(tmp_path / "local")
    options = ["--profile", "profiles/slurm", "--slurm-status-command", "squeue", *use_conda]
    options += [
        "--slurm-init-seconds-before-status-checks",
        "2",
        "--seconds-between-status-checks",
        "2",
    ]
    staged = CHANGES | {"compute": CHANGES["compute"] | {"stage_dir": str(tmp_path / "node")}}
    output = tmp_path / "output.txt"
    snakemake = subprocess.Popen(
        project.command(*options, changes=staged),
        cwd=project.root,
        stdout=output.open("w"),
        stderr=subprocess.STDOUT,
    )
    request.addfinalizer(snakemake.kill)
    while not (project.results / RUN / "resume.pt").exists():
        assert snakemake.poll() is None, output.read_text()[-4000:]
        time.sleep(0.1)
    (log,) = project.root.glob(".snakemake/slurm_logs/rule_age_train/*_slope_0/*.log")
    edited = {"slope": {"strength": 9, "training": {"epochs": 150}}}
    project.command(changes=staged | {"age_study": {"method_settings": edited}})  # Must not count.
    subprocess.run(["scancel", "--signal", "KILL", log.stem], check=True)

    assert snakemake.wait() == 0, output.read_text()[-4000:]
    assert "Trying to restart job" in output.read_text()
    assert re.search(
        r"resuming after \d+ epochs", (project.results / RUN / "train.log").read_text()
    )
    assert (project.results / "report.html").exists()
    assert list((tmp_path / "node").glob("*/*"))

    predictions = f"results/test/{RUN}/predictions.parquet"
    local.run(*use_conda, "--", predictions, changes=CHANGES)
    resumed, uninterrupted = (pd.read_parquet(each.root / predictions) for each in (project, local))
    pd.testing.assert_frame_equal(resumed, uninterrupted, check_exact=True)
