"""A different flip, rotation and zoom for each image, applied to a whole batch at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cxrfair.config.training import AugmentationSettings


def draw_transforms(
    count: int, settings: AugmentationSettings, rng: np.random.Generator
) -> np.ndarray:
    """`count` affine maps from output to input coordinates, of shape (count, 2, 3)."""
    angle = np.radians(rng.uniform(-settings.rotation, settings.rotation, count))
    zoom = rng.uniform(*settings.scale, count)
    mirror = np.where((rng.random(count) < 0.5) & settings.flip, -1, 1)
    cos, sin, no_shift = np.cos(angle) / zoom, np.sin(angle) / zoom, np.zeros(count)
    rows = [mirror * cos, -mirror * sin, no_shift, sin, cos, no_shift]
    return np.stack(rows, axis=1).reshape(count, 2, 3).astype(np.float32)


def augment(images: Tensor, transforms: Tensor) -> Tensor:
    """Warp (n, 1, size, size) images. What comes in from outside the frame is black."""
    # Coordinates in bfloat16 would be off by whole pixels.
    with torch.autocast(images.device.type, enabled=False):
        grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
        return functional.grid_sample(images.float(), grid, align_corners=False)
