"""What a stored table says about itself. `core.stored` keeps these inside its Parquet file."""

from typing import Any

from pydantic import BaseModel, model_validator

from cxrfair.core.attributes import DEMOGRAPHICS, Attribute

SYNTHETIC = "Synthetic data: these results say nothing about real patients."

History = list[dict[str, float]]
"""The rows of a history.csv: one for each epoch or round."""
Thresholds = dict[str, float | None]


class Remark(BaseModel, frozen=True):
    """A sentence for the user about their data."""

    text: str
    shareable: bool = False
    """It quotes no cell, path or count of patients, so a report may show it."""
    urgent: bool = False
    """It may bias the study, so it is shown before any result."""

    @model_validator(mode="before")
    @classmethod
    def _format_1_stored_plain_sentences(cls, given: Any) -> Any:
        return {"text": given} if isinstance(given, str) else given


class DatasetNotes(BaseModel):
    """Of a manifest or a cohort."""

    dataset: str
    reader: str
    synthetic: bool
    credit: str
    missing_attributes: list[str]
    """Those of sex, age and race that no image has."""
    notes: list[Remark]
    attributes: tuple[Attribute, ...] = DEMOGRAPHICS
    """The attributes that the table has columns for. Age's `cut` is the default, not the user's."""

    def attribute(self, name: str) -> Attribute:
        return next(each for each in self.attributes if each.name == name)


class SplitNotes(DatasetNotes):
    """Of a cohort that is divided into training, validation and test images."""

    population: str
    """A name for the dataset's patients that does not depend on what the config calls it."""
    split: dict[str, Any]
    """The settings that divided the patients."""


class Cost(BaseModel):
    """What a model took to fit."""

    seconds: float | None = None
    parameters: int | None = None
    training_images: int | None = None
    dimensions: int | None = None
    device: str | None = None


class PredictionNotes(SplitNotes, Cost):
    """Of a model's scores for validation and test images."""

    thresholds: Thresholds
    """For each finding of the model. None where validation holds only one class."""
    seen_populations: list[str] = []
    """Datasets of which the backbone may have been trained on any patient."""
    swept_value: float | str | None = None
    """The value that tuning chose."""
    probes: dict[str, float] = {}
    """By attribute, the AUC of a linear probe of the backbone's features, on test patients."""

    @property
    def seen_by_backbone(self) -> bool:
        return self.population in self.seen_populations


class DetectionNotes(SplitNotes):
    """Of the head paper's probes, SHAP values and projections."""

    seen_by_backbone: bool
    finding: str
    """The finding whose SHAP values are compared."""
    has_head: bool
    """Those values are under the backbone's own head, not a refitted one."""
