"""Settings for networks, their training and the hardware they run on."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cxrfair.config.base import Settings

SMALL_NETWORK = "small"
XRV_PREFIX = "xrv/"


class NetworkSettings(Settings):
    """A network, and the weights it starts with."""

    architecture: str = "densenet121.tv_in1k"
    """Any timm model, `small` (the demo's network), or `xrv/` and a TorchXRayVision model."""
    pretrained: bool = True
    """Start from the published weights. `small` has none."""
    checkpoint: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """Start from this state dict or cxrfair model folder instead. Every weight must match."""
    outputs: list[str] = []
    """The finding of each output of a checkpoint's last layer, to keep that as its own head."""
    image_size: int = Field(default=224, ge=16, le=2048)
    """Side of the input, in pixels. TorchXRayVision models use their own."""

    @model_validator(mode="before")
    @classmethod
    def _follow_the_architecture(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        architecture = str(given.get("architecture"))
        if architecture == SMALL_NETWORK:
            return {**given, "pretrained": False}
        if architecture.startswith(XRV_PREFIX):
            return {**given, "image_size": 512 if "res512" in architecture else 224}
        return given

    @model_validator(mode="after")
    def _checkpoint_is_usable(self) -> Self:
        if self.outputs and not self.checkpoint:
            raise ValueError("`outputs` describes a checkpoint, but none is set.")
        if self.checkpoint and self.architecture.startswith(XRV_PREFIX):
            raise ValueError("TorchXRayVision models take their weights from its own cache.")
        return self

    @property
    def has_weights(self) -> bool:
        return self.pretrained or self.checkpoint is not None


class AugmentationSettings(Settings):
    """Random changes to each training image."""

    flip: bool = True
    """Mirror half of the images."""
    rotation: float = Field(default=15, ge=0, le=180)
    """Largest rotation, in degrees."""
    scale: tuple[float, float] = (0.9, 1.1)
    """Smallest and largest zoom."""

    @model_validator(mode="after")
    def _scale_is_a_range(self) -> Self:
        if not 0 < self.scale[0] <= self.scale[1]:
            raise ValueError("scale needs two positive numbers, the smaller first.")
        return self


class TrainingSettings(Settings):
    """How a network is trained. Every method of a study shares these."""

    network: NetworkSettings = NetworkSettings()
    """The network to train."""
    epochs: int = Field(default=30, ge=1)
    """Passes over the training set, the warm-up included."""
    batch_size: int = Field(default=64, ge=2)
    """Images per step."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Adam's step size."""
    augmentation: AugmentationSettings = AugmentationSettings()
    """Applied to whole batches, on the device."""
    keep: Literal["best", "last"] = "best"
    """Keep the epoch after the first with the best validation age-adjusted AUC, or the last."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` is bfloat16 where it is native, float16 on older GPUs, and otherwise float32."""


class ComputeSettings(Settings):
    """Where jobs run. Changing these re-runs nothing."""

    device: Literal["auto", "cuda", "mps", "cpu"] = "auto"
    """`auto` takes CUDA if it is there, then MPS, then the CPU."""
    threads: int = Field(default=4, ge=1)
    """Cores for each job that trains, embeds or packs. Small networks run best on one each."""
    jobs_per_gpu: int = Field(default=1, ge=1)
    """On one machine, how many jobs share each GPU. A large card has room for several."""
    compile: bool = False
    """Train through `torch.compile`, with CUDA graphs on a GPU. Not yet tried on one."""
    checkpoint_seconds: float = Field(default=60, ge=0)
    """Time between the checkpoints that an interrupted training resumes from."""
    stage_dir: str | None = None
    """Copy the image store here before reading it, such as `$TMPDIR` on a cluster node."""
