"""Published or user-supplied weights, converted once into a model folder.

This is the only step that uses the network, so compute nodes need none.
"""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import timm
import torch
from timm.models import adapt_input_conv
from torch import Tensor

from cxrfair.config.training import XRV_PREFIX, NetworkSettings
from cxrfair.errors import UserError
from cxrfair.model_folder import Blueprint, ModelInfo
from cxrfair.training.network import Network, load_network, save_network, timm_model
from cxrfair.training.state_dicts import load_strictly, read_state_dict
from cxrfair.training.xrv import load_xrv


def write_weights(*, settings: NetworkSettings, model: Path) -> None:
    if settings.checkpoint and settings.checkpoint.is_dir():
        network, info = load_network(settings.checkpoint)
        _require_same_network(info.blueprint, settings)
    elif settings.architecture.startswith(XRV_PREFIX):
        network, info = load_xrv(settings)
    else:
        network = Network(_timm_blueprint(settings), outputs=0)
        info = ModelInfo(blueprint=network.blueprint)
        if settings.checkpoint:
            state = _backbone_only(read_state_dict(settings.checkpoint), settings.architecture)
            load_strictly(network.backbone, state, settings.checkpoint, settings.architecture)
        else:
            network.backbone = _download(settings)
    save_network(network, info, model)


def _require_same_network(found: Blueprint, settings: NetworkSettings) -> None:
    same_family = found.architecture.split(".")[0] == settings.architecture.split(".")[0]
    if not same_family or found.image_size != settings.image_size:
        raise UserError(
            f"{settings.checkpoint} holds another network than the config names. Beside it, set "
            f"architecture: {found.architecture} and image_size: {found.image_size}."
        )


def _timm_blueprint(settings: NetworkSettings) -> Blueprint:
    """A grey image stands for three equal channels, so it takes their mean scaling."""
    published = timm.get_pretrained_cfg(settings.architecture)
    if not published:
        raise UserError(f"{settings.architecture} takes only a model folder as its checkpoint.")
    return Blueprint(
        architecture=settings.architecture,
        image_size=settings.image_size,
        mean=255 * fmean(published.mean),
        std=255 * fmean(published.std),
    )


def _download(settings: NetworkSettings) -> torch.nn.Module:
    try:
        return timm_model(
            settings.architecture, settings.image_size, num_classes=0, pretrained=True
        )
    except Exception as error:  # The hub's client raises many kinds.
        raise UserError(
            f"Could not download the weights of {settings.architecture}: {error}\n"
            f"Fetch model.safetensors from https://huggingface.co/timm/{settings.architecture} "
            "on another machine, and set `checkpoint` to its path beside `architecture`."
        ) from None


def _backbone_only(state: Mapping[str, Tensor], architecture: str) -> dict[str, Tensor]:
    """Drop the classifier, and sum a colour network's first filters into grey ones."""

    def layers(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
        return tuple(f"{name}." for name in ([names] if isinstance(names, str) else names or []))

    published = timm.get_pretrained_cfg(architecture)
    assert published
    kept = {k: v for k, v in state.items() if not k.startswith(layers(published.classifier))}
    for name, weight in kept.items():
        if name.startswith(layers(published.first_conv)) and weight.shape[1:2] == (3,):
            kept[name] = adapt_input_conv(1, weight)
    return kept
