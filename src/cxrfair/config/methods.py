"""The one registry of methods: each one's class, its settings, and what it needs."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from cxrfair.config.base import Settings
from cxrfair.config.entries import BuiltIn

Strategy = Literal["uncertainty", "diversity", "random"]
"""How active learning chooses the images to label."""
Reads = Literal["labels", "strata", "groups", "values"]
"""What a method reads of the attributes: nothing; their groups, with a continuous one in bands, or
in its two groups; or their values."""


class BinSettings(Settings):
    """The cells that a method balances: the attributes' groups, or their bands if continuous."""

    min_bin_patients: int = Field(default=100, ge=1)
    """A band or group with fewer training patients joins another, as long as two are left."""


class CellSettings(BinSettings):
    """Resampling."""

    by_label: bool = False
    """Split each cell by label. In `study` the default is true."""


class GroupDROSettings(CellSettings):
    """GroupDRO."""

    step_size: float = Field(default=0.01, gt=0)
    """Step of the exponentiated-gradient group weights."""
    balanced_batches: bool = False
    """Draw every cell equally often, as its authors do. In `study` the default is true."""


class JTTSettings(Settings):
    """Just Train Twice."""

    error_weight: float = Field(default=3, gt=0)
    """Loss weight of the images that the warm-up model got wrong."""


class AdversarySettings(Settings):
    """Gradient reversal into heads that predict a patient's attributes."""

    strength: float = Field(default=0.5, ge=0)
    """The weight that the reversed gradient ramps up to."""
    hidden_units: int = Field(default=256, ge=1)
    """Width of the adversary's hidden layer."""


class ExtraCopies(Settings):
    """Targeted augmentation."""

    copies: int = Field(default=1, ge=1)
    """Extra augmented copies of each image in the groups that do worst on validation."""


class SlopeSettings(Settings):
    """The slope penalty."""

    strength: float = Field(default=1.2, ge=0)
    """λ, the penalty's weight."""
    affinity: bool = True
    """Weight images by their trend affinity."""
    coverage: Literal["batch", "fixed", "none"] = "batch"
    """Scale by each batch's coverage of the attribute, by the training set's, or not at all."""
    variance_floor: float = Field(default=0, ge=0)
    """Least weighted variance of the attribute to divide by. 0.01 tames rare huge gradients."""


class DFRSettings(Settings):
    """Deep feature reweighting."""

    subsets: int = Field(default=10, ge=1)
    """Balanced subsets whose fits are averaged."""
    inverse_penalty: float | None = Field(default=None, gt=0)
    """scikit-learn's `C` for the ℓ1 penalty. By default, the best of seven for the worst cell."""


class LeaceSettings(Settings):
    """LEACE, and the logistic regression after it."""

    inverse_penalty: float | None = Field(default=None, gt=0)
    """scikit-learn's `C`. By default 2 over the number of features."""


@dataclass(frozen=True)
class BuiltInMethod(BuiltIn):
    """Every one of these takes any attributes and several findings."""

    reads: Reads = "values"
    needs_warmup: bool = False
    needs_images: bool = False
    starts_from: str = ""
    """It only finishes the model of this method, which gets the settings that both have."""
    strategy: Strategy | None = None


def _erm(label: str, strategy: Strategy | None = None) -> BuiltInMethod:
    return BuiltInMethod(_own("base:Method"), label, reads="labels", strategy=strategy)


def _slope(label: str, **preset: object) -> BuiltInMethod:
    reference = _own("slope:SlopePenalty")
    return BuiltInMethod(reference, label, SlopeSettings, preset, "slope", needs_warmup=True)


def _own(name: str) -> str:
    return f"cxrfair.training.methods.{name}"


ERM, PLAIN, OURS = "erm", "plain", "ours"
OURS_LABEL = "cxrfair's method"
# fmt: off
METHODS = {
    ERM: _erm("ERM"),
    PLAIN: _erm("Plain training"),
    "resampled": BuiltInMethod(_own("resampled:Resampled"), "Resampled", CellSettings,
        reads="strata"),
    "reweighted": BuiltInMethod(_own("reweighted:Reweighted"), "Reweighted", BinSettings,
        reads="strata"),
    "weighted": BuiltInMethod(_own("weighted:WeightedSampling"), "Weighted sampling",
        reads="strata"),
    "adversarial": BuiltInMethod(_own("adversarial:Adversarial"), "Adversarial", AdversarySettings),
    "jtt": BuiltInMethod(
        _own("jtt:JustTrainTwice"), "JTT", JTTSettings, reads="labels", needs_warmup=True),
    "groupdro": BuiltInMethod(_own("groupdro:GroupDRO"), "GroupDRO", GroupDROSettings,
        reads="strata"),
    "augmented": BuiltInMethod(
        _own("targeted:TargetedAugmentation"), "Augmentation", ExtraCopies, reads="groups",
        needs_images=True),
    "slope": _slope("Slope penalty"),
    "slope_no_affinity": _slope("Without affinity", affinity=False),
    "slope_no_coverage": _slope("Without coverage", coverage="none"),
    OURS: BuiltInMethod(
        _own("ours:Levelled"), OURS_LABEL, SlopeSettings, version=2, starts_from="slope"),
    "dfr": BuiltInMethod(
        _own("dfr:FeatureReweighting"), "DFR", DFRSettings, version=2, starts_from=ERM),
    "leace": BuiltInMethod(_own("leace:Leace"), "LEACE", LeaceSettings, starts_from=ERM),
    "active": _erm("Active (uncertainty)", "uncertainty"),
    "active_diversity": _erm("Active (diversity)", "diversity"),
    "active_random": _erm("Active (random)", "random"),
}
# fmt: on
