"""Every kind of step, on the demo cohort and on one ten times its size.

python -m benchmarks.rules

The grid is cut to one γ and seed, two epochs and a few methods, which changes no step's scaling.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

from cxrfair.workflow.location import PIPELINE

TRAINING = {"network": {"architecture": "small", "image_size": 48}, "epochs": 2}


def usage(patients: int) -> pd.DataFrame:
    """The CPU time and peak memory of each step's costliest job, from the jobs' own logs."""
    config = {
        "name": "timing",
        "datasets": {"a": {"reader": "phantom", "patients": patients}},
        "age_study": {
            "tasks": [{"dataset": "a", "target": "Pleural Effusion"}],
            **{"gammas": [0], "seeds": [0], "methods": ["erm", "ours"], "training": TRAINING},
        },
        "head_study": {
            **{"dataset": "a", "seeds": [0], "backbones": {"erm": {"age_model": {}}}},
            **{"heads": ["xgboost"], "retraining": [], "combined": []},
        },
        "statistics": {"draws": 200},
        "compute": {"threads": 1},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(yaml.safe_dump(config))
        command = [sys.executable, "-m", "snakemake", "--snakefile", str(PIPELINE / "Snakefile")]
        command += ["--cores", "all", "--configfile", "config.yaml"]
        printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    jobs = re.findall(r"cxrfair\.(\S+) took ([\d.]+) CPU s and (\d+) MB", printed.stdout)
    return (
        pd.DataFrame(jobs, columns=["step", "CPU s", "MB"])
        .set_index("step")
        .astype(float)
        .groupby("step")
        .max()
    )


if __name__ == "__main__":
    both = pd.concat({f"{count:,} patients": usage(count) for count in (7_000, 70_000)}, axis=1)
    print(both.sort_values(both.columns[2], ascending=False).to_string())
