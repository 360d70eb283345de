"""Settings for datasets and cohorts."""

from typing import Literal

from pydantic import Field

from cxrfair.config.base import Settings


class CohortSettings(Settings):
    """Which images a study uses."""

    views: list[str] = Field(default=["AP", "PA"])
    """Views to keep."""
    min_age: float = Field(default=18, ge=0)
    """Youngest age to keep, in years."""
    uncertain: Literal["negative", "positive", "exclude"] = "negative"
    """What an uncertain (-1) label counts as."""
    blank: Literal["negative", "exclude"] = "negative"
    """What a blank label counts as."""
