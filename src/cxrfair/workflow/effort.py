"""How much a job runs a network, which is where nearly all of a long run's time goes."""

from collections.abc import Mapping
from dataclasses import dataclass

from cxrfair.config.network import NetworkSettings
from cxrfair.config.training import TrainingSettings
from cxrfair.studies.jobs import TrainingJob
from cxrfair.studies.run import Embedding, View
from cxrfair.workflow.plan import Plan

# Active learning trains afresh in each round, on about this share of the images.
_ACTIVE_SHARE = 0.5


@dataclass(frozen=True)
class Effort:
    network: NetworkSettings
    precision: str
    table: str
    """The file that lists its images: a split, or a cohort."""
    training: TrainingSettings | None = None
    """None if it embeds."""
    epochs: float = 0
    passes: float = 0
    """Over all its images, without training."""
    goal: float | None = None
    """The value of `done` in its log records at which it ends, if they tell."""

    @property
    def is_long(self) -> bool:
        """Unlike a head on a frozen network, it reads pictures."""
        return not (self.training and self.network.frozen)


def effort_of(plan: Plan, rule: str, wildcards: Mapping[str, str]) -> Effort | None:
    if rule == "embed":
        images = plan.embeddings[wildcards["embedding"]]
        return Effort(images.source.network, images.precision, images.table, passes=1, goal=1)
    if rule == "embed_augmented":
        view = plan.runs[wildcards["run"]].view
        assert isinstance(view.images, Embedding)
        return Effort(view.images.source.network, view.images.precision, view.split.file, passes=1)
    if rule == "warmup":
        warmup = plan.warmups[wildcards["warmup"]]
        return _of_training(warmup.job, warmup.view, epochs=1, passes=1, goal=1)
    if rule != "train":
        return None
    run = plan.runs[wildcards["run"]]
    assert isinstance(run.job, TrainingJob)
    job, epochs = run.job, run.job.training.epochs
    if job.active_learning:
        rounds = job.active_learning.rounds + 1
        return _of_training(job, run.view, epochs=rounds * epochs * _ACTIVE_SHARE, passes=rounds)
    if run.start and job.method.version:  # A built-in method that refits the last layer.
        return _of_training(job, run.view, passes=1)
    return _of_training(job, run.view, epochs=max(1, epochs - bool(run.warmup)), goal=epochs)


def _of_training(job: TrainingJob, view: View, **amounts: float) -> Effort:
    settings = job.training
    return Effort(settings.network, settings.precision, view.split.file, settings, **amounts)
