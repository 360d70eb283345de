"""Settings for groups, intervals and verdicts."""

from pydantic import Field

from cxrfair.config.base import Settings


class StatisticsSettings(Settings):
    """How groups are formed and compared."""

    old_age: float = Field(default=70, gt=0)
    """The age, in years, from which a patient is in the old group."""
