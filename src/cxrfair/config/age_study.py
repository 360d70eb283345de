"""Settings for the age study."""

import re
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from cxrfair.config.base import Name, Settings, Unique, updated
from cxrfair.config.methods import AGE_METHODS, Component, MethodEntry, resolve
from cxrfair.config.training import TrainingSettings


class Task(Settings):
    """One thing to predict on one dataset."""

    dataset: Name
    """A key of `datasets`."""
    target: str
    """A finding, or `any finding`."""

    @property
    def key(self) -> str:
        """The task's folder name."""
        return f"{self.dataset}-" + re.sub(r"\W+", "_", self.target.lower())


class AgeStudySettings(Settings):
    """Trains task × split seed × γ × method × seed."""

    tasks: Unique[Task]
    """What to predict."""
    split_seeds: Unique[NonNegativeInt] = [0]
    """Each divides the patients anew."""
    gammas: Unique[Annotated[float, Field(ge=0, le=100)]] = [0, 4, 8]
    """Strengths of the age shift: training gets younger and test older."""
    methods: Unique[Name] = list(AGE_METHODS)
    """Built-in methods, or keys of `method_settings`."""
    seeds: Unique[NonNegativeInt] = [0, 1, 2, 3, 4]
    """Each repeats every training."""
    equal_size: bool = False
    """Cut every γ's training set to the size of the largest γ's, to tell shift from size."""
    training: TrainingSettings = TrainingSettings()
    """Shared by all methods."""
    method_settings: dict[Name, MethodEntry] = {}
    """Changes to built-in methods, and new methods."""

    @model_validator(mode="after")
    def _methods_resolve(self) -> Self:
        for name in [*self.methods, *self.method_settings]:
            self.method(name)
            if self.training_for(name).epochs < 2:
                raise ValueError("training.epochs must be 2 or more: the first is the warm-up.")
        return self

    def method(self, name: str) -> Component:
        return resolve(name, self.method_settings, AGE_METHODS)[0]

    def label(self, name: str) -> str:
        return resolve(name, self.method_settings, AGE_METHODS)[1]

    def training_for(self, name: str) -> TrainingSettings:
        return updated(self.training, self.method_settings.get(name, MethodEntry()).training)
