"""The age study's grid, and each job's files and settings."""

from itertools import product
from typing import Any

from cxrfair.config.age_study import AGE_THRESHOLD, TUNED, AgeStudySettings
from cxrfair.config.training import TrainingSettings
from cxrfair.workflow.plan import CohortPlan, Plan, RunPlan

SHARED_WARMUP = "shared"


class AgePlan:
    """Methods that take `wildcards` give a rule its inputs or settings."""

    def __init__(self, plan: Plan, study: AgeStudySettings) -> None:
        self.plan, self.study = plan, study
        self.tasks = {task.key: task for task in study.tasks}
        self.baseline = "erm" if "erm" in study.methods else study.methods[0]
        self.shift = self.shift_folder("{task}", "{split_seed}", "{gamma}")
        self.warmup = f"{self.shift}/warmup/{{warmup}}/seed{{seed}}"
        self.run = f"{self.shift}/methods/{{method}}/seed{{seed}}"
        self.heads = plan.config.heads_for_age_study
        tuned = [
            name.removesuffix(f"+{TUNED}") for name in study.methods if name.endswith(f"+{TUNED}")
        ]
        self.swept = {k: (method, v) for method in tuned for k, v in study.sweep(method).items()}
        """The runs that a tuned method chooses from, each with its method and swept value."""
        scored = list(dict.fromkeys([*study.methods, *self.swept]))
        self._training = {name.partition("+")[0]: study.training_for(name) for name in scored}
        for name in filter(None, map(study.trains_as, scored)):
            self._training[name] = study.training_for(name)
        for training in [study.training, *self._training.values()]:
            plan.weights(training.network)
        for key, task in self.tasks.items():
            size = study.training.network.image_size
            plan.cohorts[key] = CohortPlan(task.dataset, [task.target], plan.config.cohort, size)
        self.runs = {key: self._runs_of(key, scored) for key in self.tasks}
        plan.runs += [run for key in self.tasks for run in self._runs_of(key, study.methods)]

    def shift_folder(self, task: str, split_seed: int | str, gamma: float | str) -> str:
        gamma = gamma if isinstance(gamma, str) else f"{gamma:.15g}"
        return f"{self.plan.root}/age/{task}/split{split_seed}/gamma{gamma}"

    def _runs_of(self, key: str, methods: list[str]) -> list[RunPlan]:
        study, runs = self.study, []
        for split_seed, gamma, method in product(study.split_seeds, study.gammas, methods):
            folder = self.shift_folder(key, split_seed, gamma)
            keys: dict[str, Any] = {"split_seed": split_seed, "gamma": gamma, "method": method}
            runs += [
                RunPlan(
                    study="age",
                    test_set=folder.removeprefix(f"{self.plan.root}/"),
                    keys={**self.tasks[key].model_dump(), **keys, "seed": seed},
                    label=self._label(method),
                    baseline=self.baseline,
                    predictions=f"{folder}/methods/{method}/seed{seed}/predictions.parquet",
                )
                for seed in study.seeds
            ]
        return runs

    def _label(self, name: str) -> str:
        label, addition = self.study.label(name), name.partition("+")[2]
        if not addition:
            return label
        suffixes = {TUNED: ", tuned", AGE_THRESHOLD: " + threshold (needs age)"}
        return label + (suffixes.get(addition) or f" + {self.heads.head(addition)[1]}")

    def split_settings(self, wildcards: Any) -> dict[str, Any]:
        return {
            "settings": self.plan.config.split,
            "seed": int(wildcards.split_seed),
            "population": self.plan.population(self.tasks[wildcards.task].dataset),
            "gamma": float(wildcards.gamma),
            "size_of_gamma": max(self.study.gammas) if self.study.equal_size else None,
        }

    def training(self, wildcards: Any) -> TrainingSettings:
        name = wildcards.get("method") or wildcards.warmup.removeprefix("for-")
        return self._training.get(name, self.study.training)

    def image_inputs(self, wildcards: Any) -> dict[str, Any]:
        network = self.training(wildcards).network
        return {
            "splits": f"{self.shift.format_map(dict(wildcards))}/splits.parquet",
            "index": self.plan.store(self.tasks[wildcards.task].dataset, network.image_size),
        }

    def training_inputs(self, wildcards: Any) -> dict[str, Any]:
        weights = self.plan.weights(self.training(wildcards).network)
        return {**self.image_inputs(wildcards), "weights": weights}

    def warmup_settings(self, wildcards: Any) -> dict[str, Any]:
        return {"settings": _first_epoch(self.training(wildcards)), "seed": int(wildcards.seed)}

    def warmup_outputs(self, wildcards: Any) -> dict[str, str]:
        """A method whose first epoch has settings of its own also has its own warm-up."""
        shared = _first_epoch(self.training(wildcards)) == _first_epoch(self.study.training)
        owner = self.study.trains_as(wildcards.method) or wildcards.method
        name = SHARED_WARMUP if shared else f"for-{owner}"
        folder = self.warmup.format(**dict(wildcards), warmup=name)
        return {
            "warmup": f"{folder}/checkpoint.pt",
            "difficulty": f"{folder}/difficulty.parquet",
            "affinity": f"{folder}/affinity.parquet",
        }

    def equal_run(self, wildcards: Any) -> dict[str, str]:
        """The files of a run that has already done this one's training, if there is one."""
        if not (method := self.study.trains_as(wildcards.method)):
            return {}
        folder = self.run.format_map({**dict(wildcards), "method": method})
        return {"trained": f"{folder}/model", "trained_history": f"{folder}/history.csv"}

    def train_settings(self, wildcards: Any) -> dict[str, Any]:
        return {
            "settings": self.training(wildcards),
            "method": self.study.method(wildcards.method),
            "seed": int(wildcards.seed),
        }

    def sweep_predictions(self, wildcards: Any) -> list[str]:
        runs = product(self.study.sweep(wildcards.method), self.study.seeds)
        folders = (
            self.run.format_map({**dict(wildcards), "method": m, "seed": s}) for m, s in runs
        )
        return [f"{folder}/predictions.parquet" for folder in folders]

    def head_settings(self, wildcards: Any) -> dict[str, Any]:
        return {
            "head": self.heads.head(wildcards.addition)[0],
            "explained_variance": self.heads.explained_variance,
            "active_learning": self.heads.active_learning,
            "old_age": self.plan.config.statistics.old_age,
            "seed": int(wildcards.seed),
        }

    def metrics_settings(self, wildcards: Any) -> dict[str, Any]:
        def describe(run: RunPlan) -> dict[str, Any]:
            sweep, value = self.swept.get(str(run.keys["method"]), (None, None))
            return {**run.keys, "label": run.label, "sweep": sweep, "swept_value": value}

        runs = list(map(describe, self.runs[wildcards.task]))
        return {"runs": runs, "old_age": self.plan.config.statistics.old_age}

    def trend_inputs(self, wildcards: Any) -> dict[str, list[str]]:
        """The first split's files, by γ and then by seed."""
        study = self.study
        folders = [self.shift_folder(wildcards.task, study.split_seeds[0], g) for g in study.gammas]
        return {
            "splits": [f"{folder}/splits.parquet" for folder in folders],
            "difficulties": [
                f"{folder}/warmup/{SHARED_WARMUP}/seed{seed}/difficulty.parquet"
                for folder, seed in product(folders, study.seeds)
            ],
        }

    def summaries(self, name: str) -> list[str]:
        return [f"{self.plan.root}/summaries/age/{task}/{name}.parquet" for task in self.tasks]


def _first_epoch(training: TrainingSettings) -> TrainingSettings:
    """What happens after the first epoch cannot change it."""
    return training.model_copy(update={"epochs": 1, "keep": "last"})
