"""Settings for splitting patients."""

from pydantic import Field

from cxrfair.config.base import Settings


class SplitSettings(Settings):
    """How patients are divided. Both studies use the same division."""

    test_fraction: float = Field(default=0.3, gt=0, lt=1)
    """Share of patients held out for testing."""
    validation_fraction: float = Field(default=0.1, gt=0, lt=1)
    """Share of the other patients held out for validation."""
    official: bool = False
    """Use the dataset's own split. Validation is drawn from training if it has none."""
