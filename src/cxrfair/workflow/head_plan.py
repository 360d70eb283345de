"""The head study's grid, and each job's files and settings."""

from itertools import product
from typing import Any

from cxrfair.config.base import updated
from cxrfair.config.head_study import OWN_CNN, PLAIN, HeadStudySettings
from cxrfair.config.heads import LINEAR, ORIGINAL
from cxrfair.config.methods import ERM
from cxrfair.config.training import TrainingSettings
from cxrfair.workflow.age_plan import AgePlan
from cxrfair.workflow.plan import CohortPlan, Plan, RunPlan

Job = dict[str, Any]


class HeadPlan:
    """Methods that take `wildcards` give a rule its inputs or settings.

    An *encoder* is one frozen network: a backbone, or `cnn-seed<n>` for that seed's plain CNN.
    """

    def __init__(self, plan: Plan, study: HeadStudySettings, ages: AgePlan | None) -> None:
        self.plan, self.study, self.ages = plan, study, ages
        self.root = f"{plan.root}/heads"
        self.main = next(iter(study.backbones))
        self.tested = [study.dataset, *study.external_datasets]
        self.retraining = list(dict.fromkeys([PLAIN, *study.retraining]))
        self.findings = f"{self.root}/{'chosen' if study.finding_rule else 'candidates'}.json"
        self.old_age = plan.config.statistics.old_age
        self.methods = {name: self._heads_of(name) for name in study.backbones}
        if study.retraining or study.combined:
            heads = [LINEAR, *study.combined] if study.combined else []
            self.methods[OWN_CNN] = list(dict.fromkeys(self.retraining + heads))
            for method in self.retraining:
                plan.weights(study.training_for(method).network)
        for backbone in study.backbones.values():
            plan.weights(backbone.network)
        for dataset in study.datasets:
            cohort = updated(plan.config.cohort, study.cohort.get(dataset, {}))
            users = [name for name, each in study.backbones.items() if each.train_on == dataset]
            size = self._image_size(self.main if dataset in self.tested else users[0])
            plan.cohorts[self.task(dataset)] = CohortPlan(dataset, study.findings, cohort, size)
        self.runs = [
            self._run(backbone, method, seed, dataset)
            for backbone, methods in self.methods.items()
            for method, seed, dataset in product(methods, study.seeds, self.tested)
        ]
        plan.runs += self.runs

    def _heads_of(self, backbone: str) -> list[str]:
        own = [ORIGINAL] if self.study.backbones[backbone].has_head else []
        heads = self.study.heads if backbone == self.main else self.study.heads[:1]
        return list(dict.fromkeys([*own, LINEAR, *heads]))

    def _run(self, backbone: str, method: str, seed: int, dataset: str) -> RunPlan:
        baseline = self.methods[backbone][0]
        if self._is_network(backbone, method):
            label = self.study.method(method)[1]
        elif method == baseline:
            label = "Original head" if method == ORIGINAL else "Linear head"
        else:
            label = self.study.head(method)[1]
        return RunPlan(
            study="head",
            test_set=f"heads/{dataset}",
            keys={"backbone": backbone, "method": method, "seed": seed, "test_dataset": dataset},
            label=label,
            baseline=baseline,
            predictions=f"{self.folder(backbone, method, seed)}/predictions/{dataset}.parquet",
        )

    def _is_network(self, backbone: str, method: str) -> bool:
        return backbone == OWN_CNN and method in self.retraining

    def task(self, dataset: str) -> str:
        return f"{dataset}-heads"

    def splits(self, dataset: str) -> str:
        return f"{self.root}/splits/{dataset}.parquet"

    def folder(self, backbone: str, method: str, seed: int | str) -> str:
        if self._is_network(backbone, method):
            return f"{self.root}/retrained/{method}/seed{seed}"
        return f"{self.root}/fitted/{backbone}/{method}/seed{seed}"

    def of_encoder(self, encoder: str, name: str) -> str:
        return f"{self.root}/embeddings/{encoder}/{name}.safetensors"

    def embeddings(self, encoder: str, dataset: str) -> str:
        return self.of_encoder(encoder, f"datasets/{dataset}")

    def model(self, encoder: str) -> str:
        """The model folder of an encoder."""
        if encoder not in self.study.backbones:
            return f"{self.folder(OWN_CNN, PLAIN, encoder.rpartition('seed')[2])}/model"
        backbone = self.study.backbones[encoder]
        if self.ages and (run := backbone.age_model):
            task = list(self.ages.tasks)[run.task]
            folder = self.ages.shift_folder(task, self.study.split_seed, run.gamma)
            return f"{folder}/methods/{run.method}/seed{run.seed}/model"
        if backbone.train_on:
            return f"{self.root}/backbones/{encoder}/model"
        return str(self.plan.weights(backbone.network))

    def _image_size(self, encoder: str) -> int:
        if encoder not in self.study.backbones:
            return self.study.training_for(PLAIN).network.image_size
        backbone = self.study.backbones[encoder]
        if self.ages and backbone.age_model:
            return self.ages.study.training_for(backbone.age_model.method).network.image_size
        return backbone.network.image_size

    def split_settings(self, wildcards: Any) -> Job:
        population = self.plan.population(wildcards.dataset)
        return {
            "settings": self.plan.config.split,
            "seed": self.study.split_seed,
            "population": population,
        }

    def training(self, wildcards: Any) -> TrainingSettings:
        if name := wildcards.get("backbone"):
            return self.study.training.model_copy(
                update={"network": self.study.backbones[name].network}
            )
        return self.study.training_for(wildcards.method)

    def training_inputs(self, wildcards: Any) -> Job:
        """For a way of retraining, or for a backbone with `train_on`."""
        network, backbone = (
            self.training(wildcards).network,
            self.study.backbones.get(wildcards.get("backbone")),
        )
        dataset = backbone.train_on if backbone and backbone.train_on else self.study.dataset
        return {
            "splits": self.splits(dataset),
            "index": self.plan.store(dataset, network.image_size),
            "weights": self.plan.weights(network),
            "findings": f"{self.root}/candidates.json" if backbone else self.findings,
        }

    def training_settings(self, wildcards: Any) -> Job:
        method = wildcards.get("method") or PLAIN
        component, selection = self.study.method(method)[0], self.study.selection(method)
        uses_groups = selection or component.reference != ERM
        return {
            "settings": self.training(wildcards),
            "method": component,
            "selection": selection,
            "active_learning": self.study.active_learning if selection else None,
            "old_age": self.old_age if uses_groups else 0,
            "seed": int(wildcards.get("seed") or 0),
        }

    def image_inputs(self, encoder: str, dataset: str) -> Job:
        return {
            "splits": self.splits(dataset),
            "index": self.plan.store(dataset, self._image_size(encoder)),
            "backbone": self.model(encoder),
        }

    def embedding_inputs(self, encoder: str) -> Job:
        return {
            "splits": self.splits(self.study.dataset),
            "embeddings": self.embeddings(encoder, self.study.dataset),
            "reduction": self.of_encoder(encoder, "pca"),
        }

    def baseline_predictions(self, wildcards: Any) -> str:
        backbone = wildcards.encoder if wildcards.encoder in self.study.backbones else OWN_CNN
        return self._run(
            backbone, self.methods[backbone][0], wildcards.seed, self.study.dataset
        ).predictions

    def head_inputs(self, wildcards: Any) -> Job:
        backbone, seed = wildcards.backbone, wildcards.seed
        encoder = f"{OWN_CNN}-seed{seed}" if backbone == OWN_CNN else backbone
        files: Job = {
            "splits": [self.splits(dataset) for dataset in self.tested],
            "embeddings": [self.embeddings(encoder, dataset) for dataset in self.tested],
            "backbone": self.model(encoder),
            "findings": self.findings,
        }
        if wildcards.method != ORIGINAL:
            mitigation = self.study.head(wildcards.method)[0].mitigation
            reduction = f"adversarial-seed{seed}" if mitigation == "adversarial" else "pca"
            files["reduction"] = self.of_encoder(encoder, reduction)
            if mitigation == "augmented":
                files["augmented"] = self.of_encoder(encoder, f"augmented-seed{seed}")
        return files

    def head_settings(self, wildcards: Any) -> Job:
        head = None if wildcards.method == ORIGINAL else self.study.head(wildcards.method)[0]
        return {
            "head": head,
            "active_learning": self.study.active_learning if head and head.selection else None,
            "precision": self.study.training.precision,
            "old_age": self.old_age,
            "seed": int(wildcards.seed),
        }

    def history(self, run: RunPlan) -> str:
        return f"{run.predictions.rpartition('/predictions/')[0]}/history.csv"

    def describe(self, run: RunPlan) -> Job:
        """A run's columns in the summaries."""
        backbone, method = str(run.keys["backbone"]), str(run.keys["method"])
        settings = self.study.backbones.get(backbone)
        return {
            **run.keys,
            "label": run.label,
            "backbone_label": (settings.label or backbone) if settings else "Our own CNN",
            "baseline": run.baseline,
            "retrains_network": self._is_network(backbone, method),
            "in_distribution": run.keys["test_dataset"] == self.study.dataset,
        }

    def operating_point_runs(self) -> list[RunPlan]:
        compared = dict.fromkeys([self.methods[self.main][0], self.study.heads[0]])
        pairs = product(compared, self.study.seeds)
        return [self._run(self.main, method, seed, self.study.dataset) for method, seed in pairs]

    def figures(self) -> list[str]:
        """Those that the configured methods give something to draw."""
        names = ["embeddings", "gaps_xgboost", "gaps_heads", "gaps_backbones"]
        names += ["gaps_full_model", "gaps_combined"] * (OWN_CNN in self.methods)
        selections = [
            self.study.head(name)[0].selection for name in self.study.heads + self.study.combined
        ]
        selections += map(self.study.selection, self.retraining)
        return [*names, "gaps_id_ood", *["learning_curves"] * any(selections)]

    def summary(self, name: str) -> str:
        return f"{self.plan.root}/summaries/heads/{name}.parquet"
