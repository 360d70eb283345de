"""Which runs are analysed together, and what the tables call them. The Snakefile imports this."""

from collections.abc import Sequence
from typing import Any

from cxrfair.workflow.head_plan import HeadPlan
from cxrfair.workflow.plan import RunPlan


def batches(runs: Sequence[RunPlan]) -> dict[str, list[RunPlan]]:
    """By folder name, the runs that share a test set and a baseline."""
    together: dict[str, list[RunPlan]] = {}
    for run in runs:
        backbone = f"/{run.keys['backbone']}" if "backbone" in run.keys else ""
        together.setdefault(run.test_set + backbone, []).append(run)
    return together


def describe(run: RunPlan, heads: HeadPlan | None, several_splits: bool) -> dict[str, Any]:
    """A run's columns. The report draws its conclusions per `family` of `setting`s."""
    keys = run.keys
    if run.study == "age":
        family = f"{keys['target']} in {keys['dataset']}"
        split = f", split {keys['split_seed']}" * several_splits
        test_title = setting = f"{family}, γ = {keys['gamma']:g}{split}"
    else:
        assert heads
        test_title = str(keys["test_dataset"])
        family = setting = f"{heads.describe(run)['backbone_label']}, tested on {test_title}"
    titles = {"label": run.label, "family": family, "setting": setting, "test_title": test_title}
    return {"study": run.study, **keys, "baseline": run.baseline, **titles}
