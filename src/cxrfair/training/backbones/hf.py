"""Image encoders in Hugging Face's format, with their own preprocessing and none of their code."""

import json
import logging
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor, nn

from cxrfair.config.network import HF_PREFIX, RAD_DINO, NetworkSettings
from cxrfair.core.errors import UserError
from cxrfair.training.backbones.base import BackboneFamily, Misfit, Published, State
from cxrfair.training.backbones.state_dicts import read_state_dict
from cxrfair.training.model_folder import Blueprint, Zoom

log = logging.getLogger(__name__)

_SETTINGS_FILES = ["config.json", "preprocessor_config.json"]
_WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]
# The kinds of model whose features are tested, and whether they take images of any size.
_TAKES_ANY_SIZE = {
    "clip_vision_model": False,
    "convnext": True,
    "dinov2": True,
    "dinov2_with_registers": True,
    "dinov3_vit": True,
    "resnet": True,
    "siglip_vision_model": False,
    "swin": False,
    "vit": False,
}


class HuggingFace(BackboneFamily):
    def blueprint(self, settings: NetworkSettings, weights: State | None = None) -> Blueprint:
        folder, transformers = _folder(settings, _SETTINGS_FILES), _transformers()
        local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        try:
            whole = transformers.AutoConfig.from_pretrained(folder, **local)
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **local)
        except Exception as error:  # transformers raises many kinds.
            raise UserError(
                f"Cannot read {settings.architecture} from {folder}. It needs "
                f"{' and '.join(_SETTINGS_FILES)} of an image model that has no code of its own. "
                f"{str(error).splitlines()[0]}"
            ) from None
        # The file's own entries, which do not change with the release of transformers.
        entries = json.loads((folder / "config.json").read_bytes())
        kind = getattr(whole, "vision_config", whole).model_type
        entries = _plain(entries.get("vision_config", entries)) | {"model_type": kind}
        config = _config(entries)
        mean, std = _scaling(processor, config.num_channels)
        return Blueprint(
            architecture=settings.architecture,
            image_size=settings.image_size,
            mean=mean,
            std=std,
            zoom=_zoom(processor, config, settings),
            config=entries,
        )

    def build(self, blueprint: Blueprint) -> tuple[nn.Module, int]:
        config = _config(blueprint.config or {})
        model_class: Any = _transformers().MODEL_MAPPING[type(config)]
        backbone = model_class(config, **_options(config))
        backbone.register_forward_hook(_features)
        return backbone, getattr(config, "hidden_size", None) or config.hidden_sizes[-1]

    def published(self, settings: NetworkSettings) -> Published:
        for pattern in _WEIGHT_FILES:
            folder = _folder(settings, [pattern])
            if files := sorted(folder.glob(pattern)):
                return Published({k: v for f in files for k, v in read_state_dict(f).items()})
        raise UserError(f"{folder} holds no weights. It needs model.safetensors.")

    def populations(self, architecture: str) -> list[str]:
        return ["nih", "chexpert", "mimic"] if RAD_DINO in architecture.lower() else []

    def last_layer(self, blueprint: Blueprint) -> tuple[str, ...]:
        is_vit = (blueprint.config or {}).get("model_type") == "vit"
        others = ("text_model", "text_projection", "visual_projection", "logit_scale", "logit_bias")
        return (*super().last_layer(blueprint), *others, *(["pooler"] if is_vit else []))

    def weights_of(self, backbone: Any) -> State:
        """transformers renames weights between releases, but keeps reading the published names."""
        with tempfile.TemporaryDirectory() as folder:
            backbone.save_pretrained(folder)
            files = sorted(Path(folder).glob(_WEIGHT_FILES[0]))
            return {k: v.clone() for file in files for k, v in load_file(file).items()}

    def load(self, backbone: Any, weights: State) -> Misfit:
        loaded, report = type(backbone).from_pretrained(
            None,
            config=backbone.config,
            state_dict=weights,
            dtype="float32",
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **_options(backbone.config),
        )
        backbone.load_state_dict(loaded.state_dict())
        return Misfit(
            missing=sorted(report["missing_keys"]),
            unexpected=sorted(report["unexpected_keys"]),
            reshaped=sorted(name for name, *_ in report["mismatched_keys"]),
        )


def _transformers() -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    return transformers


def _folder(settings: NetworkSettings, patterns: list[str]) -> Path:
    """The user's own folder, or else the hub's cache once it holds those files."""
    from huggingface_hub import snapshot_download

    if settings.checkpoint and settings.checkpoint.is_dir():
        return settings.checkpoint
    name = settings.architecture.removeprefix(HF_PREFIX)
    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub's client raises many kinds.
        raise UserError(
            f"Could not download {name}: {error}\n"
            f"Check the name, or run `hf download {name} --local-dir FOLDER` on another machine "
            "and set `checkpoint` to that folder beside `architecture`."
        ) from None


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """Without the entries that name code or kernels to fetch, or play no part here."""
    unwanted = ("auto_map", "quantization_config", "id2label", "label2id", "dtype", "torch_dtype")
    return {
        key: value
        for key, value in config.items()
        if not (key in unwanted or key.startswith("_") or key.endswith("_implementation"))
    }


def _config(entries: dict[str, Any]) -> Any:
    kind = entries.get("model_type")
    if kind not in _TAKES_ANY_SIZE:
        raise UserError(
            f"cxrfair cannot use a Hugging Face model of type '{kind}'. It knows "
            f"{', '.join(_TAKES_ANY_SIZE)}. For any other, compute the embeddings yourself and "
            "set `network: {embeddings: FILE}`."
        )
    return _transformers().AutoConfig.for_model(**_plain(entries))


def _options(config: Any) -> dict[str, bool]:
    """A ViT's pooling layer is seldom trained, so its class token is taken as it is."""
    return {"add_pooling_layer": False} if config.model_type == "vit" else {}


def _features(backbone: nn.Module, images: Any, outputs: Any) -> Tensor:
    pooled = outputs.pooler_output
    return outputs.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


def _scaling(processor: Any, channels: int) -> list[tuple[float, ...]]:
    """Each channel's mean and standard deviation, in grey levels."""
    unit = 1 / processor.rescale_factor if processor.do_rescale else 1
    moments = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    per_channel = [
        each if isinstance(each, list | tuple) else [each] * channels for each in moments
    ]
    return [tuple(unit * value for value in each) for each in per_channel]


def _zoom(processor: Any, config: Any, settings: NetworkSettings) -> Zoom:
    """The processor's resize and crop. Another `image_size` scales both, to keep the same view."""
    resize = crop = processor.size.get("shortest_edge") or processor.size.get("height")
    if getattr(processor, "crop_pct", None) and crop < 384:  # ConvNeXt's processor.
        resize = int(crop / processor.crop_pct)
    elif processor.do_center_crop:
        crop = processor.crop_size["height"]
    resize = max(resize, crop) if processor.do_resize else crop
    mode = "bilinear" if processor.resample == 2 else "bicubic"  # Pillow's numbers.
    size = settings.image_size
    if crop <= size <= resize:
        return Zoom(resize=resize, crop=crop, mode=mode)
    if not _TAKES_ANY_SIZE[config.model_type]:
        raise UserError(f"{settings.architecture} takes one size only. Set image_size: {crop}.")
    patch = getattr(config, "patch_size", 1)
    side = max(1, round(size / patch)) * patch
    log.warning(
        "%s will see %d pixels, where its makers use %d. For theirs, set image_size: %d.",
        *(settings.architecture, side, crop, crop),
    )
    return Zoom(resize=round(side * resize / crop), crop=side, mode=mode)
