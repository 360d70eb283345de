"""Any model of timm."""

from statistics import fmean
from typing import Any

from torch import nn

from cxrfair.config.network import NetworkSettings
from cxrfair.core.errors import UserError, unknown
from cxrfair.training.backbones.base import BackboneFamily, Published, State
from cxrfair.training.model_folder import Blueprint


class Timm(BackboneFamily):
    def blueprint(self, settings: NetworkSettings, weights: State | None = None) -> Blueprint:
        """A colour checkpoint keeps its three channels, so that it computes what it always did.

        Otherwise a grey image stands for three equal channels, and takes their mean scaling.
        """
        config = _published_config(settings.architecture)
        first_filters = (weights or {}).get(f"{_names(config.first_conv)[0]}.weight")
        in_colour = first_filters is not None and first_filters.shape[1:2] == (3,)
        mean, std = (
            tuple(255 * value for value in (values if in_colour else [fmean(values)]))
            for values in (config.mean, config.std)
        )
        size = settings.image_size
        return Blueprint(architecture=settings.architecture, image_size=size, mean=mean, std=std)

    def build(self, blueprint: Blueprint) -> tuple[nn.Module, int]:
        backbone = _create(blueprint)
        return backbone, getattr(backbone, "head_hidden_size", None) or backbone.num_features

    def published(self, settings: NetworkSettings) -> Published:
        blueprint, name = self.blueprint(settings), settings.architecture
        try:
            return Published(_create(blueprint, pretrained=True).state_dict())
        except Exception as error:  # The hub's client raises many kinds.
            raise UserError(
                f"Could not download the weights of {name}: {error}\n"
                f"Fetch model.safetensors from https://huggingface.co/timm/{name} on another "
                "machine, and set `checkpoint` to its path beside `architecture`."
            ) from None

    def last_layer(self, blueprint: Blueprint) -> tuple[str, ...]:
        own = _names(_published_config(blueprint.architecture).classifier)
        return (*own, *super().last_layer(blueprint))


def _create(blueprint: Blueprint, **options: Any) -> Any:
    """The model without its classifier, resized if its input is fixed, as a ViT's is."""
    import timm

    from cxrfair.training.backbones.densenet import streamline

    if _published_config(blueprint.architecture).fixed_input_size:
        options["img_size"] = blueprint.image_size
    backbone = timm.create_model(
        blueprint.architecture, in_chans=len(blueprint.mean), num_classes=0, **options
    )
    streamline(backbone)
    return backbone


def _published_config(architecture: str) -> Any:
    """What timm knows of a model: its input scaling, and its first and last layers."""
    import timm

    try:
        config = timm.get_pretrained_cfg(architecture)
    except RuntimeError:  # A known model with an unknown tag.
        config = None
    if not config:
        known = timm.list_pretrained() + timm.list_models()
        problem = unknown("architecture", architecture, known).partition(" Choose")[0]
        raise UserError(
            f"{problem} timm.list_pretrained() gives timm's names. A Hugging Face model is "
            "written as in hf/facebook/dinov2-small."
        )
    return config


def _names(layers: str | tuple[str, ...]) -> tuple[str, ...]:
    return (layers,) if isinstance(layers, str) else tuple(layers)
