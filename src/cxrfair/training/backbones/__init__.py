"""Where a network and its starting weights come from: a file per family.

A family imports its library only when it is used, since that takes seconds.
"""

from typing import TYPE_CHECKING

from cxrfair.config.network import HF_PREFIX, SMALL_NETWORK, XRV_PREFIX, NetworkSettings
from cxrfair.training.backbones.base import BackboneFamily
from cxrfair.training.backbones.hf import HuggingFace
from cxrfair.training.backbones.small import Small
from cxrfair.training.backbones.timm import Timm
from cxrfair.training.backbones.xrv import TorchXRayVision

if TYPE_CHECKING:
    from cxrfair.training.network import Network

# By an architecture's name, or by its start up to the first slash. Any other name is timm's.
FAMILIES: dict[str, BackboneFamily] = {
    SMALL_NETWORK: Small(),
    XRV_PREFIX: TorchXRayVision(),
    HF_PREFIX: HuggingFace(),
}


def family_of(architecture: str) -> BackboneFamily:
    start, slash, _ = architecture.partition("/")
    return FAMILIES.get(start + slash, Timm())


def outline(settings: NetworkSettings) -> "Network":
    """The network's shapes, without memory for its weights, and without a head."""
    from cxrfair.training.backbones.weights import empty_network  # It imports this module.

    return empty_network(settings)
