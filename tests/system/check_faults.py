"""`make check-faults`: kill the workflow at random moments; its results must not change."""

import os
import random
import re
import signal
import subprocess
import time
from collections import Counter

import pandas as pd
import psutil

from tests.projects import Project, metrics

KILLS = 24
CHANGES = {"compute": {"checkpoint_seconds": 0}}


def kill_everything(process):
    """As a power cut would: nothing gets to clean up. Returns the steps that were running."""
    os.killpg(process.pid, signal.SIGSTOP)
    family = psutil.Process(process.pid).children(recursive=True)
    commands = " ".join(word for each in family for word in command_of(each))
    steps = set(re.findall(r'"call": "cxrfair.([\w.:]+)"', commands))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    psutil.wait_procs(family, timeout=5)
    return steps


def command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_results_survive_kills_at_random_moments(tmp_path):
    """Each kill comes during the recovery from the one before, so they cover all stages."""
    reference, started = Project(tmp_path / "reference"), time.monotonic()
    reference.run(changes=CHANGES)
    seconds_per_kill = (time.monotonic() - started) / KILLS
    seed = int(os.environ.get("SEED", random.randrange(1000)))
    rng, hit, kills, finished = random.Random(seed), Counter(), 0, 0
    while kills < KILLS:
        project = Project(tmp_path / f"killed-{finished}")
        while True:
            process = subprocess.Popen(
                project.command(changes=CHANGES),
                cwd=project.root,
                start_new_session=True,
                stdout=subprocess.DEVNULL,
                stderr=(project.root / "output.txt").open("w"),
            )
            try:
                code = process.wait(rng.uniform(1, 4 + 3 * seconds_per_kill))
                break
            except subprocess.TimeoutExpired:
                hit.update(kill_everything(process) or ["Snakemake itself"])
                kills += 1
                project.run("--unlock", changes=CHANGES)
        assert code == 0, (project.root / "output.txt").read_text()[-4000:]
        pd.testing.assert_frame_equal(
            metrics(project.results), metrics(reference.results), check_exact=True
        )
        assert not list(project.results.rglob(".partial.*"))
        finished += 1
    print(
        f"\nSEED={seed}: {kills} kills in {finished} runs, during",
        *(f"{n} × {step}" for step, n in hit.most_common()),
        sep="\n  ",
    )
