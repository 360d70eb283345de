"""What the tables say about a run, and which runs are evaluated together."""

from typing import Literal

from pydantic import BaseModel

StudyName = Literal["age", "head", "study"]


class RunKeys(BaseModel, frozen=True):
    """One run on one test dataset.

    A *family* is evaluated in one job: a task of the age study, a backbone of the head study on
    one test dataset, or a task of the user's study on one test dataset. Within it, runs with equal
    `split_seed`, `fold`, `gamma` and `confounding` are scored on the same images.
    """

    study: StudyName
    dataset: str
    """The dataset that it was fitted on."""
    test_dataset: str
    target: str | None = None
    """The task's findings, joined by ` + `. The head study has none."""
    studied: str | None = None
    """In a user's study, the task's attributes, joined by ` + `."""
    backbone: str | None = None
    backbone_label: str | None = None
    split_seed: int
    fold: int | None = None
    """Folds test different patients of `dataset`, but the same patients of an external one."""
    gamma: float | None = None
    confounding: float | None = None
    method: str
    label: str
    baseline: str
    """The method of its family that this one is compared with."""
    seed: int
    sweep: str | None = None
    """The method whose sweep this run is a point of."""
    swept_setting: str | None = None
    swept_value: float | str | None = None
    role: Literal["method", "ablation", "tuned", "addition", "sweep point"] = "method"
    """A sweep point is not among the study's methods: it is run only for `+tuned` to choose."""
    retrains_network: bool = True
    classifier: str | None = None
    """The kind of its head, such as `xgboost`, if it has one."""
    learns_actively: bool = False
