"""Every kind of step and every command, at the size of the demo and at ten times that.

python -m benchmarks.rules

The grid is cut to one γ and seed, two epochs and a few methods, which changes no step's scaling.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import yaml

from benchmarks.audit import write_files

TRAINING = {"network": {"architecture": "small", "image_size": 48}, "epochs": 2}
TASKS = [{"dataset": "a", "target": "Pleural Effusion"}]
RUN = "run --full-output --cores all --configfile config.yaml"
MODEL = "results/timing/age/a-pleural_effusion/split0/gamma0/methods/erm/seed0/model"
AUDITED = "--labels labels.csv --attribute view --sensitivity 0.9"
COMMANDS = {
    "--help": "--help",
    "init": "init nih --root .",
    "check": "check --configfile config.yaml",
    "run": RUN,
    "run, with nothing to do": RUN,
    "status": "status --configfile config.yaml",
    "clean": "clean --configfile config.yaml --yes",
    "predict": f"predict {MODEL} results/timing/datasets/a --out predicted.csv",
    "audit": f"audit scores.csv {AUDITED} --out audit",
    "audit, of two models": f"audit scores.csv other.csv {AUDITED} --out compared",
    "correct": "correct scores.csv --labels labels.csv --by age sex view --out fix",
    "apply": "apply fix/correction.json scores.csv --labels labels.csv --out decided.csv",
}


def write_inputs(folder: Path, patients: int) -> None:
    config = {
        "name": "timing",
        "datasets": {"a": {"reader": "phantom", "patients": patients}},
        "age_study": {
            **{"tasks": TASKS, "gammas": [0], "seeds": [0]},
            **{"methods": ["erm", "ours"], "training": TRAINING},
        },
        "head_study": {
            **{"dataset": "a", "seeds": [0], "backbones": {"erm": {"age_model": {}}}},
            **{"heads": ["xgboost"], "retraining": [], "combined": [], "training": TRAINING},
        },
        "study": {
            **{"tasks": TASKS, "attributes": ["sex"], "confounding": [1.4], "folds": 2},
            **{"methods": ["erm", "groupdro", "dfr", "leace", "ours"], "training": TRAINING},
        },
        "statistics": {"draws": 200},
        "compute": {"threads": 1},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    scores = pd.read_csv(write_files(folder, 2 * patients)[1], index_col="path")
    noisier = 0.8 * scores + 0.2 * scores.to_numpy()[::-1]
    noisier.to_csv(folder / "other.csv")


def usage(patients: int) -> tuple[pd.DataFrame, pd.Series]:
    """Each step's costliest job, from the jobs' own logs, and each command's seconds."""
    seconds, printed = {}, ""
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), patients)
        for name, arguments in COMMANDS.items():
            command = [str(Path(sys.executable).with_name("cxrfair")), *arguments.split()]
            start = time.perf_counter()
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            seconds[name], printed = time.perf_counter() - start, printed + done.stdout
            if done.returncode:
                sys.exit(f"cxrfair {arguments} failed:\n{done.stderr[-3000:]}")
    found = re.findall(r"cxrfair\.(\S+) took ([\d.]+) CPU s and (\d+) MB", printed)
    jobs = pd.DataFrame(found, columns=["step", "CPU s", "MB"]).set_index("step").astype(float)
    return jobs.groupby("step").max(), pd.Series(seconds).round(1)


if __name__ == "__main__":
    sizes = {f"{count:,} patients": usage(count) for count in (7_000, 70_000)}
    steps, commands = (pd.concat({k: v[at] for k, v in sizes.items()}, axis=1) for at in (0, 1))
    print(steps.sort_values(steps.columns[2], ascending=False).to_string())
    print(f"\nSeconds per command\n{commands.to_string()}")
