"""What a family of backbones is."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from cxrfair.config.network import NetworkSettings
from cxrfair.training.model_folder import Blueprint

State = dict[str, Tensor]


@dataclass(frozen=True)
class Published:
    """A model's own weights, as its makers released them."""

    weights: State
    """Named as a checkpoint names them. With `findings`, the last layer is among them."""
    findings: list[str] = field(default_factory=list)
    operating_points: list[float] | None = None
    method: str = ""


@dataclass(frozen=True)
class Misfit:
    """The names of the weights that keep a checkpoint from loading. False if there are none."""

    missing: list[str]
    unexpected: list[str]
    reshaped: list[str]

    def __bool__(self) -> bool:
        return bool(self.missing or self.unexpected or self.reshaped)

    def __str__(self) -> str:
        kinds = {
            "missing": self.missing,
            "unexpected": self.unexpected,
            "of another shape": self.reshaped,
        }
        return ", ".join(
            f"{len(names)} {kind} (such as {names[0]})" for kind, names in kinds.items() if names
        )


class BackboneFamily:
    """Subclasses write `blueprint`, `build` and `published`. Checkpoints then work too."""

    def blueprint(self, settings: NetworkSettings, weights: State | None = None) -> Blueprint:
        """The network that `settings` name. `weights` are those that it is about to be given."""
        raise NotImplementedError

    def build(self, blueprint: Blueprint) -> tuple[nn.Module, int]:
        """A module from scaled images to features, and their number. It downloads nothing."""
        raise NotImplementedError

    def published(self, settings: NetworkSettings) -> Published:
        raise NotImplementedError

    def populations(self, architecture: str) -> list[str]:
        """Which of the datasets that cxrfair reads the published weights have seen."""
        return []

    def last_layer(self, blueprint: Blueprint) -> tuple[str, ...]:
        """What checkpoints call the layers that follow the backbone."""
        return ("classifier", "fc", "head")

    def weights_of(self, backbone: nn.Module) -> State:
        """The weights under the names by which a model folder stores them."""
        return backbone.state_dict()

    def load(self, backbone: nn.Module, weights: State) -> Misfit:
        """Load all of `weights` into all of `backbone`, or else say what differs."""
        return load_exactly(backbone, weights)


def load_exactly(module: nn.Module, weights: State) -> Misfit:
    wanted = module.state_dict()
    counters = {k: v for k, v in wanted.items() if k.endswith("num_batches_tracked")}
    weights = counters | weights  # Early checkpoints lack them, and nothing reads them.
    misfit = Misfit(
        missing=[name for name in wanted if name not in weights],
        unexpected=[name for name in weights if name not in wanted],
        reshaped=[k for k in wanted if k in weights and weights[k].shape != wanted[k].shape],
    )
    if not misfit:
        module.load_state_dict(weights)
    return misfit
