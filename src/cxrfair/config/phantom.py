"""Settings for the synthetic demo cohort."""

from typing import Literal

from pydantic import Field

from cxrfair.config.base import Settings


class PlantedBias(Settings):
    """The strength of each planted bias: 1 is the demo's, and 0 plants none."""

    age: float = Field(default=1, ge=0, le=3)
    """Findings grow more common with age, and ageing anatomy comes to resemble them."""
    sex: float = Field(default=1, ge=0, le=3)
    """Findings show more faintly in women."""
    race: float = Field(default=1, ge=0, le=3)
    """Prevalence differs by race, and findings show more faintly in Black patients."""


class PhantomSettings(Settings):
    """A synthetic dataset, drawn when the workflow runs."""

    reader: Literal["phantom"] = "phantom"
    """Selects the synthetic cohort."""
    site: Literal["a", "b"] = "a"
    """Site b has older patients, another mix of races and another scanner."""
    patients: int = Field(default=7000, ge=1, le=500_000)
    """Number of patients. Each has about two images."""
    image_size: int = Field(default=64, ge=16, le=1024)
    """Side of the drawn images, in pixels."""
    bias: PlantedBias = PlantedBias()
    """The planted biases."""
    seed: int = Field(default=0, ge=0)
    """Draws another cohort from the same population."""
